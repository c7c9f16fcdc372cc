use megenginelite::Reduction::*;
use megenginelite::{ReduceOptions, View, Workspace, f16};

use crate::*;

#[test]
fn each_mode_reduces_values_and_nothing() {
    const INF: f64 = f64::INFINITY;
    let cases = [
        (Sum, 3.0, 0.0),
        (SumSqr, 29.0, 0.0),
        (Mean, 1.0, f64::NAN),
        (Product, -24.0, 1.0),
        (Min, -3.0, INF),
        (Max, 4.0, -INF),
        (LogSumExp, [2.0, -3.0, 4.0].map(f64::exp).iter().sum::<f64>().ln(), -INF),
    ];
    on_every_back_end(|handle| {
        let (x, empty) = (handle.upload(&[2.0_f32, -3.0, 4.0])?, handle.zeros::<f64>(&[0])?);
        for (mode, expected, identity) in cases {
            assert_close(&handle.download(&handle.reduce(mode, &x, ..)?)?, &[expected], 1e-5);
            let y = handle.download(&handle.reduce(mode, &empty, 0)?)?[0];
            assert!(y == identity || y.is_nan() && identity.is_nan(), "{mode:?} gives {y}");
        }
        Ok(())
    });
}

#[test]
fn options_choose_the_axes_the_shape_and_the_type() {
    on_every_back_end(|handle| {
        let x = tensor(handle, &[10_u8, 20, 30, 40, 50, 60, 70, 80], &[2, 2, 2])?;
        assert_holds(handle, &handle.reduce(Sum, &x, ..)?, &[], &[104]);
        assert_holds(handle, &handle.reduce(Sum, &x, [-1, 0])?, &[2], &[140, 220]);
        assert_holds(handle, &handle.reduce(Max, &x, 1)?, &[2, 2], &[30, 40, 70, 80]);
        assert_holds(handle, &handle.reduce(Sum, &x, [])?, &[2; 3], &handle.download(&x)?);
        let wide = ReduceOptions::new().keepdims(true).output_type::<i64>().axes(&[1, 2]);
        assert_holds(handle, &handle.reduce(Sum, &x, wide)?, &[2, 1, 1], &[100, 260]);

        let halves = handle.upload(&[f16::MAX; 2])?;
        let single = ReduceOptions::new().output_type::<f32>();
        assert_holds(handle, &handle.reduce(Sum, &halves, single)?, &[], &[131_008.0]);
        let flags = tensor(handle, &[true, true, true, false, false, false], &[3, 2])?;
        assert_holds(handle, &handle.reduce(Min, &flags, 1)?, &[3], &[true, false, false]);
        assert_holds(handle, &handle.reduce(Max, &flags, 1)?, &[3], &[true, true, false]);
        Ok(())
    });
}

#[test]
fn a_sum_has_the_same_bits_on_every_handle_and_layout() -> Result<()> {
    let data: Vec<f32> = noise(37 * 5003).iter().map(|x| x / 3.0).collect();
    let rows = View::new(&data, &[37, 5003])?;
    let expected = bits(Handle::cpu()?.reduce(Sum, rows, 1)?.as_slice()?);
    for handle in tuned_handles() {
        for (x, axis) in [(rows, 1), (rows.transpose(0, 1)?, 0)] {
            let sums = handle.reduce(Sum, &handle.upload(x)?, axis)?;
            assert_eq!(bits(&handle.download(&sums)?), expected, "{handle:?}, axis {axis}");
        }
    }
    Ok(())
}

#[test]
fn bad_axes_and_types_are_named_and_nothing_is_written() {
    on_every_back_end(|handle| {
        let (x, mut y) = (handle.zeros::<i32>(&[2, 3])?, handle.upload(&[7; 2])?);
        let scratch = &mut Workspace::new(handle, 1 << 16)?;
        assert_invalid(handle.reduce_into(Sum, &x, &mut y, [1, -1], scratch), "-1 is repeated");
        assert_invalid(handle.reduce_into(Sum, &x, &mut y, 2, scratch), "axis 2 is out of range");
        assert_invalid(handle.reduce_into(Sum, &x, &mut y, 0, scratch), "must have shape [3]");
        assert_invalid(handle.reduce(Sum, &x, [0; 9]), "axis_count is 9");
        let result = handle.reduce_into(LogSumExp, &x, &mut y, 1, scratch);
        assert_error(result, ErrorKind::Unsupported, "dtype i32");
        let result = handle.reduce(Sum, &handle.zeros::<bool>(&[2])?, ..);
        assert_error(result, ErrorKind::Unsupported, "dtype bool");
        assert_eq!(handle.download(&y)?, [7; 2]);
        Ok(())
    });
}
