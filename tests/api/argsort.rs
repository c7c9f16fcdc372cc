use megenginelite::{ArgsortOptions, Number, Workspace, bf16, f16};

use crate::*;

const DESCENDING: ArgsortOptions = ArgsortOptions::new().descending(true);

/// Sorts `[high, low, high, middle]`. Signed lows are negative and unsigned highs have their top
/// bit set, so that a wrong dtype gives a wrong order.
fn check_type<T: Number + PartialEq>([low, middle, high]: [T; 3]) {
    on_every_back_end(|handle| {
        let x = handle.upload(&[high, low, high, middle])?;
        assert_eq!(handle.download(&handle.argsort(&x, -1)?)?, [1_i64, 3, 0, 2]);
        let (values, indices) = handle.sort(&x, DESCENDING.index_type::<i32>())?;
        assert_eq!(handle.download(&values)?, [high, high, middle, low]);
        assert_eq!(handle.download(&indices)?, [0_i32, 2, 3, 1]);
        let unsorted = handle.argsort_backward(&values, &indices, 4, -1)?;
        assert_eq!(handle.download(&unsorted)?, [high, low, high, middle]);
        Ok(())
    });
}

#[test]
fn takes_every_number_type() {
    let floats = [-2.0, -1.0, 1.5];
    check_type(floats);
    check_type(floats.map(f16::from_f32));
    check_type(floats.map(bf16::from_f32));
    check_type(floats.map(f64::from));
    check_type([i8::MIN, -1, i8::MAX]);
    check_type([i16::MIN, -1, i16::MAX]);
    check_type([i32::MIN, -1, i32::MAX]);
    check_type([i64::MIN, -1, i64::MAX]);
    check_type([0, 1, u8::MAX]);
    check_type([0, 1, u16::MAX]);
    check_type([0, 1, u32::MAX]);
    check_type([0, 1, u64::MAX]);
}

#[test]
fn nan_is_last_and_zeros_tie_with_their_bits_kept() {
    let data = [0.0, f32::from_bits(0xFFC0_0001), -0.0, f32::INFINITY, 0.0];
    on_every_back_end(|handle| {
        let x = handle.upload(&data)?;
        for (descending, order) in [(false, [0, 2, 4, 3, 1]), (true, [1, 3, 0, 2, 4])] {
            let (values, indices) =
                handle.sort(&x, ArgsortOptions::new().descending(descending))?;
            assert_eq!(handle.download(&indices)?, order);
            assert_eq!(bits(&handle.download(&values)?), bits(&order.map(|i| data[i as usize])));
        }
        Ok(())
    });
}

#[test]
fn matches_the_standard_stable_sort_in_an_exact_workspace() {
    for length in [1, 33, 1025, 50257] {
        let data = noise(length);
        let mut expected: Vec<_> = (0..length as i64).collect();
        expected.sort_by(|&a, &b| data[b as usize].total_cmp(&data[a as usize]));
        let sorted: Vec<_> = expected.iter().map(|&i| data[i as usize]).collect();
        on_every_back_end(|handle| {
            let x = handle.upload(&data)?;
            let (mut values, mut indices) = (handle.zeros(&[length])?, handle.zeros(&[length])?);
            let size = handle.argsort_workspace_size(&x, &indices, DESCENDING)?;
            handle.argsort_into(
                &x,
                &mut indices,
                DESCENDING,
                &mut Workspace::new(handle, size)?,
            )?;
            assert!(handle.download(&indices)? == expected, "length {length}");

            let mut indices = handle.zeros(&[length])?;
            let size = handle.sort_workspace_size(&x, &values, &indices, DESCENDING)?;
            let mut workspace = Workspace::new(handle, size)?;
            handle.sort_into(&x, &mut values, &mut indices, DESCENDING, &mut workspace)?;
            assert!(handle.download(&indices)? == expected && handle.download(&values)? == sorted);
            Ok(())
        });
    }
}

#[test]
fn the_gradient_scatters_along_its_axis() {
    on_every_back_end(|handle| {
        let order = handle.argsort(&tensor(handle, &[20, 1, 30, 2, 10, 3], &[3, 2])?, 0)?;
        let dy = tensor(handle, &[1.0_f32, 4.0, 2.0, 5.0], &[2, 2])?;
        let dx = handle.argsort_backward(&dy, order.view().narrow(0, ..2)?, 3, 0)?;
        assert_eq!(dx.shape(), [3, 2]);
        assert_eq!(handle.download(&dx)?, [2.0, 4.0, 0.0, 5.0, 1.0, 0.0]);
        Ok(())
    });
}

/// The short form hands uninitialised memory to the kernel, and relies on this.
#[test]
fn the_gradient_writes_what_no_index_names() {
    on_every_back_end(|handle| {
        for (k, n) in [(0, 3), (4, 4), (3000, 3000), (70000, 70000)] {
            let dy = handle.upload(&vec![1.0_f32; k])?;
            let indices = handle.upload(&[0, -1].repeat(k / 2))?;
            let mut dx = handle.upload(&vec![f32::NAN; n])?;
            let size = handle.argsort_backward_workspace_size(&dy, &indices, &dx, -1)?;
            let mut workspace = Workspace::new(handle, size)?;
            handle.argsort_backward_into(&dy, &indices, &mut dx, -1, &mut workspace)?;
            let dx = handle.download(&dx)?;
            assert_eq!(dx[0], if k > 0 { 1.0 } else { 0.0 });
            assert!(dx[1..].iter().all(|&dx| dx == 0.0), "k {k}, n {n}");
        }
        Ok(())
    });
}
