use megenginelite::{View, ViewMut, Workspace};

use crate::*;

/// Every layout of rank 2 with small extents, strides and offsets.
fn small_layouts() -> impl Iterator<Item = ([usize; 2], [isize; 2], usize)> {
    let shapes = (0..16).map(|i| [i / 4, i % 4]);
    let strides = || (0..81).map(|i| [i / 9 - 4, i % 9 - 4]);
    let pairs = shapes.flat_map(move |shape| strides().map(move |strides| (shape, strides)));
    pairs.flat_map(|(shape, strides)| (0..=10).map(move |offset| (shape, strides, offset)))
}

#[test]
fn a_view_is_accepted_exactly_when_it_stays_inside() -> Result<()> {
    let handle = Handle::cpu()?;
    let mut data: Vec<i64> = (0..10).collect();
    for (shape, strides, offset) in small_layouts() {
        let position = |i| {
            offset as isize
                + (i / shape[1]) as isize * strides[0]
                + (i % shape[1]) as isize * strides[1]
        };
        let mut positions: Vec<_> = (0..shape[0] * shape[1]).map(|i| position(i) as i64).collect();
        let inside = positions.iter().all(|position| (0..10).contains(position));
        let view = View::strided(&data, &shape, &strides, offset);
        assert_eq!(view.is_ok(), inside, "{shape:?} {strides:?} {offset}");
        let Ok(view) = view else { continue };
        assert_eq!(handle.download(view)?, positions);
        assert_eq!(view.is_dense(), positions.windows(2).all(|pair| pair[1] == pair[0] + 1));

        // A mutable view has distinct elements, and is exactly what C accepts as an output.
        let x = handle.zeros::<f32>(&shape)?;
        let fits_c = handle.argsort_workspace_size(&x, view, -1).is_ok();
        assert_eq!(ViewMut::strided(&mut data, &shape, &strides, offset).is_ok(), fits_c);
        positions.sort_unstable();
        assert!(!fits_c || positions.windows(2).all(|pair| pair[0] != pair[1]));
    }
    Ok(())
}

#[test]
fn bad_layouts_are_named() -> Result<()> {
    let mut data = [0_u8; 6];
    assert_invalid(View::new(&data, &[2, 2]), "has 4 elements, but the data has 6");
    assert_invalid(Tensor::from_vec(vec![0_u8; 6], &[7]), "has 7 elements");
    assert_invalid(View::new(&data, &[1; 9]), "rank 9");
    assert_invalid(View::new(&data, &[usize::MAX, 0]), "overflows");
    assert_invalid(View::strided(&data, &[2], &[1, 1], 0), "differ in rank");
    assert_invalid(View::strided(&data, &[2], &[isize::MIN], 0), "overflows");
    assert_invalid(View::strided(&data, &[2, 2], &[isize::MAX - 1; 2], 0), "overflows");
    assert_invalid(View::strided(&data, &[2], &[1], usize::MAX), "outside the 6 elements");
    assert_invalid(ViewMut::strided(&mut data, &[2], &[0], 0), "overlaps itself");

    let view = View::new(&data, &[2, 3])?;
    assert_invalid(view.transpose(0, -3), "axis -3");
    assert_invalid(view.narrow(1, 2..4), "2..4");
    assert_invalid(view.narrow(1, 4..), "4..3");
    assert_invalid(view.select(0, usize::MAX), "axis 0");
    let gaps = view.narrow(1, ..2)?;
    assert_invalid(gaps.as_slice(), "not dense");
    assert_invalid(gaps.reshape(&[4]), "not dense");
    assert_invalid(gaps.as_strided(&[3], &[1], 0), "not dense");
    Ok(())
}

#[test]
fn foreign_pointers_are_checked_as_far_as_they_can_be() -> Result<()> {
    let mut data = [1.0_f32, 2.0];
    let (first, null) = (data.as_mut_ptr(), std::ptr::null::<f32>());
    // SAFETY: each view either fails, is empty, or lies in `data`, which nothing else touches.
    unsafe {
        assert_invalid(View::from_raw_parts(null, &[1], &[1], Device::Cpu), "null");
        assert_invalid(View::from_raw_parts(first.byte_add(1), &[1], &[1], Device::Cpu), "aligned");
        assert_invalid(ViewMut::from_raw_parts(first, &[2], &[0], Device::Cpu), "overlaps");
        assert_eq!(View::from_raw_parts(null, &[0], &[1], Device::Cpu)?.as_slice()?, []);
        let reversed = View::from_raw_parts(first.add(1), &[2], &[-1], Device::Cpu)?;
        assert_eq!(Handle::cpu()?.argsort(reversed, -1)?.as_slice()?, [1, 0]);
    }
    Ok(())
}

#[test]
fn parts_hold_the_right_elements() {
    let data: Vec<u8> = (0..24).collect();
    on_every_back_end(|handle| {
        let whole = tensor(handle, &data, &[2, 3, 4])?;
        let part = whole.view().select(-2, 1)?.narrow(1, 1..=2)?.transpose(0, 1)?;
        assert_eq!((part.shape(), part.strides()), (&[2, 2][..], &[1, 12][..]));
        let mut host = [0; 4];
        handle.download_into(part, &mut host)?;
        assert_eq!(host, [5, 17, 6, 18]);
        assert_eq!(handle.download(part.select(0, 1)?.select(0, 1)?)?, [18]);
        assert_eq!(handle.download(whole.view().as_strided(&[3], &[-2], 9)?)?, [9, 7, 5]);
        let copy = handle.upload(View::strided(&data, &[2, 2], &[0, -3], 4)?)?;
        assert_eq!(handle.download(&copy)?, [4, 1, 4, 1]);
        Ok(())
    });
}

#[test]
fn a_view_gives_what_its_dense_copy_gives() {
    on_every_back_end(|handle| {
        let memory = handle.upload(&noise(600))?;
        for (shape, strides, offset) in [
            ([5, 40], [1, 7], 3),
            ([5, 40], [-100, -2], 599),
            ([5, 40], [0, 1], 1),
            ([5, 40], [3, 0], 0),
            ([1, 40], [isize::MIN, 1], 0),
            ([40, 1], [1, isize::MAX], 0),
        ] {
            let view = memory.view().as_strided(&shape, &strides, offset)?;
            let dense = tensor(handle, &handle.download(view)?, &shape)?;
            let results = |x: View<f32>| -> Result<_> {
                let y = handle.download(&handle.softmax(x, -1)?)?;
                Ok((bits(&y), handle.download(&handle.argsort(x, -1)?)?))
            };
            assert_eq!(results(view)?, results(dense.view())?, "{view:?}");
        }
        Ok(())
    });
}

#[test]
fn a_strided_output_leaves_its_gaps_alone() {
    on_every_back_end(|handle| {
        let (x, mut memory) = (handle.upload(&[30, 10, 20])?, handle.upload(&[-1_i64; 6])?);
        let order = memory.view_mut().as_strided(&[3], &[-2], 5)?;
        let mut workspace = Workspace::new(handle, handle.argsort_workspace_size(&x, &order, -1)?)?;
        handle.argsort_into(&x, order, -1, &mut workspace)?;
        assert_eq!(handle.download(&memory)?, [-1, 0, -1, 2, -1, 1]);
        Ok(())
    });
}

#[test]
fn empty_tensors_keep_their_shape() {
    on_every_back_end(|handle| {
        for shape in [[0, 3], [3, 0]] {
            let x = tensor::<f32>(handle, &[], &shape)?;
            let y = handle.softmax_backward(&handle.softmax(&x, -1)?, &x, -1)?;
            let (values, indices) = handle.sort(&y, -1)?;
            let dx = handle.argsort_backward(&values, &indices, shape[1], -1)?;
            assert_eq!((dx.shape(), handle.download(&dx)?), (&shape[..], vec![]));
        }
        Ok(())
    });
}
