//! Cast, copy, and the bytes of `bool`.

use megenginelite::{View, Workspace, bf16, f16};

use crate::*;

#[test]
fn a_cast_is_rusts_as() {
    const X: [f32; 8] = [-0.0, 0.5, -2.9, 300.7, 1e20, -1e20, 65520.0, f32::NAN];
    on_every_back_end(|handle| {
        let x = handle.upload(&X)?;
        assert_holds(handle, &handle.cast(&x)?, &[8], &X.map(|x| x as u8));
        assert_holds(handle, &handle.cast(&x)?, &[8], &X.map(|x| x as i64));
        assert_holds(handle, &handle.cast(&x)?, &[8], &X.map(|x| x != 0.0));
        let numbers = x.view().narrow(0, ..7)?;
        assert_holds(handle, &handle.cast(numbers)?, &[7], &X.map(f16::from_f32)[..7]);
        assert_holds(handle, &handle.cast(numbers)?, &[7], &X.map(bf16::from_f32)[..7]);
        assert_holds(handle, &handle.cast(&handle.upload(&[300, -1])?)?, &[2], &[44_u8, 255]);
        assert_holds(handle, &handle.cast(&handle.upload(&[true, false])?)?, &[2], &[1.0, 0.0]);
        Ok(())
    });
}

#[test]
fn a_copy_transposes_broadcasts_and_fills_a_part() {
    on_every_back_end(|handle| {
        let mut x = tensor(handle, &[1_u16, 2, 3, 4, 5, 6], &[2, 3])?;
        let turned = handle.copy(x.view().transpose(0, 1)?)?;
        assert_holds(handle, &turned, &[3, 2], &[1, 4, 2, 5, 3, 6]);
        let column = x.view().narrow(1, 2..)?.broadcast(&[2, 2, 2])?;
        assert_holds(handle, &handle.copy(column)?, &[2, 2, 2], &[3, 3, 6, 6, 3, 3, 6, 6]);

        let (nine, scratch) = (handle.upload(&[9])?, &mut Workspace::new(handle, 1 << 16)?);
        handle.copy_into(nine.view().broadcast(&[2])?, x.view_mut().select(1, 1)?, scratch)?;
        assert_invalid(handle.copy_into(&turned, &mut x, scratch), "[3, 2]");
        assert_invalid(handle.cast_into(&handle.zeros::<f32>(&[6])?, &mut x, scratch), "[6]");
        assert_eq!(handle.download(&x)?, [1, 9, 3, 4, 9, 6]);
        Ok(())
    });
}

#[test]
fn only_an_extent_of_one_broadcasts() -> Result<()> {
    let x = View::new(&[1, 2], &[1, 2])?;
    assert_eq!(x.broadcast(&[0, 2])?.shape(), [0, 2]);
    assert_invalid(x.broadcast(&[1, 4]), "shape [1, 2] does not broadcast to [1, 4]");
    assert_invalid(x.broadcast(&[2]), "does not broadcast");
    assert_invalid(x.narrow(0, ..0)?.broadcast(&[1, 2]), "does not broadcast");
    assert_invalid(x.broadcast(&[usize::MAX, 2]), "overflows");
    Ok(())
}

#[test]
fn any_byte_of_a_gpus_bool_comes_back_as_0_or_1() -> Result<()> {
    let Some(handle) = gpu() else { return Ok(()) };
    let as_bytes = |flags: &[bool]| {
        // SAFETY: a bool is one initialised byte.
        unsafe { std::slice::from_raw_parts(flags.as_ptr().cast::<u8>(), flags.len()) }.to_vec()
    };
    let bytes = handle.upload(&[0_u8, 1, 2, 255])?;
    let data = bytes.view().as_ptr().cast::<bool>();
    // SAFETY: `bytes` outlives every use of the view, and its upload has finished.
    let flags = unsafe { View::from_raw_parts(data, &[4], &[1], handle.device())? };
    assert_eq!(as_bytes(&handle.download(&handle.copy(flags)?)?), [0, 1, 1, 1]);
    assert_eq!(as_bytes(&handle.download(flags.as_strided(&[2], &[-3], 3)?)?), [1, 0]);
    let mut host = [false; 4];
    handle.download_into(flags, &mut host)?;
    assert_eq!(as_bytes(&host), [0, 1, 1, 1]);
    Ok(())
}
