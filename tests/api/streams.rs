//! Borrowed streams, foreign GPU memory and graph capture, through the runtime that the sys crate
//! links.

use std::ffi::c_void;
use std::ptr::null_mut;

use megenginelite::{View, Workspace};

use crate::*;

type Object = *mut c_void;

/// `cudaStreamCaptureModeThreadLocal`: other tests go on allocating on their own threads.
const THREAD_LOCAL: i32 = 1;

unsafe extern "C" {
    fn cudaStreamBeginCapture(stream: Object, mode: i32) -> i32;
    fn cudaStreamEndCapture(stream: Object, graph: *mut Object) -> i32;
    fn cudaGraphInstantiate(executable: *mut Object, graph: Object, flags: u64) -> i32;
    fn cudaGraphLaunch(executable: Object, stream: Object) -> i32;
    fn cudaGraphExecDestroy(executable: Object) -> i32;
    fn cudaGraphDestroy(graph: Object) -> i32;
}

#[test]
fn a_borrowed_stream_orders_work_on_foreign_memory() -> Result<()> {
    let Some(host) = gpu() else { return Ok(()) };
    let stream = host.stream().unwrap();
    // SAFETY: `host` owns the stream, and is dropped after the guest and its tensors.
    let guest = unsafe { Handle::builder(host.device()).stream(stream) }.build()?;
    assert_eq!(guest.stream(), Some(stream));

    let (mut x, slow) = (host.upload(&[9.0_f32, 0.0])?, host.zeros::<f32>(&[1 << 24])?);
    let (ones, mut workspace) = (host.upload(&[1.0_f32; 2])?, Workspace::new(&host, 1 << 16)?);
    let _delay = host.argsort(&slow, -1)?;
    host.softmax_into(&ones, &mut x, -1, &mut workspace)?;
    // SAFETY: `x` outlives the download, and its last write is on the guest's stream.
    let foreign = unsafe { View::from_raw_parts(x.view().as_ptr(), &[2], &[1], x.device())? };
    assert_eq!(guest.download(&guest.softmax(foreign, -1)?)?, [0.5, 0.5]);
    Ok(())
}

#[test]
fn a_graph_of_every_operator_replays_on_new_data() -> Result<()> {
    const SHAPE: [usize; 2] = [501, 2049];
    let Some(handle) = gpu() else { return Ok(()) };
    let stream = handle.stream().unwrap();
    let zeros = || handle.zeros::<f32>(&SHAPE);
    let (mut x, mut y, mut dx, mut order) = (zeros()?, zeros()?, zeros()?, handle.zeros(&SHAPE)?);
    let scratch = &mut Workspace::new(&handle, 64 << 20)?;
    let (mut graph, mut executable) = (null_mut(), null_mut());

    // SAFETY: the stream is live, and only operators that take a workspace are captured.
    assert_eq!(unsafe { cudaStreamBeginCapture(stream, THREAD_LOCAL) }, 0);
    handle.argsort_into(&x, &mut order, -1, scratch)?;
    handle.softmax_into(&x, &mut y, -1, scratch)?;
    handle.argsort_backward_into(&x, &order, &mut dx, -1, scratch)?;
    handle.softmax_backward_in_place(&y, &mut dx, -1, scratch)?;
    // SAFETY: the stream is being captured, and then the graph is live.
    unsafe {
        assert_eq!(cudaStreamEndCapture(stream, &mut graph), 0);
        assert_eq!(cudaGraphInstantiate(&mut executable, graph, 0), 0);
    }

    let cpu = Handle::cpu()?;
    for skip in [0, 5] {
        let data = noise(x.len() + skip);
        let data = View::new(&data[skip..], &SHAPE)?;
        handle.upload_into(data, &mut x)?;
        // SAFETY: the graph's tensors are alive, and it runs on their stream.
        assert_eq!(unsafe { cudaGraphLaunch(executable, stream) }, 0);
        let dy = cpu.argsort_backward(data, &cpu.argsort(data, -1)?, SHAPE[1], -1)?;
        let expected = cpu.softmax_backward(&cpu.softmax(data, -1)?, &dy, -1)?;
        assert!(bits(&handle.download(&dx)?) == bits(expected.as_slice()?));
    }
    // SAFETY: both are live, and their work has finished.
    assert_eq!(unsafe { (cudaGraphExecDestroy(executable), cudaGraphDestroy(graph)) }, (0, 0));
    Ok(())
}
