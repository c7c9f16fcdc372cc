use megenginelite::{Engine, HAS_CUDA, cuda_device_count};

use crate::*;

#[test]
fn reports_its_settings_and_its_kernel() -> Result<()> {
    assert_eq!(Handle::cpu()?.isa(), Isa::available().last());
    for isa in Isa::available() {
        let handle = Handle::builder(Device::Cpu).isa(isa).threads(3).build()?;
        handle.warm_up(Engine::Native)?;
        assert_eq!((handle.isa(), handle.threads(), handle.stream()), (Some(isa), 3, None));
        assert_eq!(handle.last_kernel(), None);
        handle.softmax(&[1.0_f32], -1)?;
        assert!(handle.last_kernel().unwrap().starts_with(&format!("{isa}/softmax/")));
    }
    let naive = Handle::builder(Device::Naive).threads(usize::MAX).build()?;
    assert_eq!((naive.device(), naive.isa(), naive.threads()), (Device::Naive, None, 1));
    Ok(())
}

#[test]
fn refuses_what_the_machine_lacks() {
    let cpu = || Handle::builder(Device::Cpu);
    let foreign = if cfg!(target_arch = "aarch64") { Isa::Avx2 } else { Isa::Neon };
    assert_error(cpu().isa(foreign).build(), ErrorKind::Unavailable, &foreign.to_string());
    assert_invalid(cpu().threads(100_000).build(), "threads is 100000");
    assert_invalid(cpu().threads(1 << 32).build(), "threads is 4294967296");
    assert_invalid(Handle::cuda(u32::MAX), "4294967295");

    let advice = if HAS_CUDA { "no CUDA device" } else { "Cargo feature `cuda`" };
    assert_error(Handle::cuda(cuda_device_count()), ErrorKind::Unavailable, advice);
}

#[test]
fn devices_parse_and_display() {
    for device in [Device::Cpu, Device::Naive, Device::Cuda(0), Device::Cuda(12)] {
        assert_eq!(device.to_string().parse(), Ok(device));
    }
    assert_eq!("cuda".parse(), Ok(Device::Cuda(0)));
    for name in ["", "gpu", "cuda:", "cuda:-1", "cpu:0"] {
        assert_invalid(name.parse::<Device>(), &format!("{name:?}"));
    }
}
