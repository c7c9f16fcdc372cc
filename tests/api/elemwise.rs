use megenginelite::elemwise::*;
use megenginelite::{Element, View, Workspace};

use crate::*;

#[track_caller]
fn gives<T: Element + PartialEq>(handle: &Handle, function: Elemwise<T>, expected: &[T]) {
    let y = handle.elemwise(function).and_then(|y| handle.download(&y)).unwrap();
    assert_eq!(y, expected, "{function:?}");
}

#[test]
fn each_float_function_is_the_one_that_it_names() {
    const A: [f64; 4] = [-1.5, -0.25, 0.5, 2.5];
    const B: [f64; 4] = [0.75, 2.0, 0.3, 4.0];
    const ERF: [f64; 4] = [-0.966_105_15, -0.276_326_39, 0.520_499_88, 0.999_593_05];
    const NORMAL_CDF: [f64; 4] = [0.066_807_20, 0.401_293_67, 0.691_462_46, 0.993_790_33];
    fn logistic(x: f64) -> f64 {
        1.0 / (1.0 + (-x).exp())
    }
    fn at(table: [f64; 4], a: f64) -> f64 {
        table[A.iter().position(|&listed| listed == a).unwrap()]
    }
    fn density(x: f64) -> f64 {
        (-x * x / 2.0).exp() / std::f64::consts::TAU.sqrt()
    }
    type Model = fn(f64, f64) -> f64;
    on_every_back_end(|handle| {
        let upload = |values: [f64; 4]| handle.upload(&values.map(|value| value as f32));
        let (a, b) = (&upload(A)?, &upload(B)?);
        let cases: &[(Elemwise<f32>, Model)] = &[
            (negate(a), |a, _| -a),
            (abs(a), |a, _| a.abs()),
            (sign(a), |a, _| a.signum()),
            (square(a), |a, _| a * a),
            (sqrt(b), |_, b| b.sqrt()),
            (rsqrt(b), |_, b| b.sqrt().recip()),
            (ceil(a), |a, _| a.ceil()),
            (floor(a), |a, _| a.floor()),
            (round(a), |a, _| a.round_ties_even()),
            (relu(a), |a, _| a.max(0.0)),
            (h_swish(a), |a, _| a * (a + 3.0) / 6.0),
            (exp(a), |a, _| a.exp()),
            (log(b), |_, b| b.ln()),
            (tanh(a), |a, _| a.tanh()),
            (sigmoid(a), |a, _| logistic(a)),
            (silu(a), |a, _| a * logistic(a)),
            (gelu(a), |a, _| a * at(NORMAL_CDF, a)),
            (erf(a), |a, _| at(ERF, a)),
            (expm1(a), |a, _| a.exp_m1()),
            (log1p(b), |_, b| b.ln_1p()),
            (sin(a), |a, _| a.sin()),
            (cos(a), |a, _| a.cos()),
            (add(a, b), |a, b| a + b),
            (sub(a, b), |a, b| a - b),
            (mul(a, b), |a, b| a * b),
            (true_div(a, b), |a, b| a / b),
            (floor_div(a, b), f64::div_euclid),
            (mod_(a, b), f64::rem_euclid),
            (min(a, b), f64::min),
            (max(a, b), f64::max),
            (log_sum_exp(a, b), |a, b| (a.exp() + b.exp()).ln()),
            (pow(b, a), |a, b| b.powf(a)),
            (atan2(a, b), f64::atan2),
            (relu_grad(a, b), |a, b| if a > 0.0 { b } else { 0.0 }),
            (sigmoid_grad(a, b), |a, b| a * (1.0 - a) * b),
            (tanh_grad(a, b), |a, b| (1.0 - a * a) * b),
            (silu_grad(a, b), |a, b| logistic(a) * (1.0 + a * logistic(-a)) * b),
            (gelu_grad(a, b), |a, b| (at(NORMAL_CDF, a) + a * density(a)) * b),
            (add_relu(a, b), |a, b| (a + b).max(0.0)),
            (mul_add(a, a, b), |a, b| a * a + b),
        ];
        for &(function, model) in cases {
            println!("{function:?}");
            let expected: Vec<f64> = A.iter().zip(B).map(|(&a, b)| model(a, b)).collect();
            assert_close(&handle.download(&handle.elemwise(function)?)?, &expected, 2e-5);
        }
        Ok(())
    });
}

#[test]
fn each_integer_and_bool_function_is_the_one_that_it_names() {
    on_every_back_end(|handle| {
        let (a, b) = (&handle.upload(&[-7_i8, 2, 100])?, &handle.upload(&[2_i8, 2, 0])?);
        gives(handle, add(a, a), &[-14, 4, -56]);
        gives(handle, floor_div(a, b), &[-4, 1, 0]);
        gives(handle, mod_(a, b), &[1, 0, 0]);
        gives(handle, not(a), &[6, -3, -101]);
        gives(handle, and(a, b), &[0, 2, 0]);
        gives(handle, or(a, b), &[-5, 2, 100]);
        gives(handle, xor(a, b), &[-5, 0, 100]);
        gives(handle, shl(a, b), &[-28, 8, 100]);
        gives(handle, shr(a, b), &[-2, 0, 100]);
        gives(handle, clip(a, b, &handle.upload(&[50])?), &[2, 2, 50]);
        gives(handle, lt(a, b), &[true, false, false]);
        gives(handle, leq(a, b), &[true, true, false]);
        gives(handle, eq(a, b), &[false, true, false]);
        gives(handle, neq(a, b), &[true, false, true]);

        let flags = &handle.upload(&[true, false, false])?;
        gives(handle, not(flags), &[false, true, true]);
        gives(handle, where_(flags, a, b), &[-7, 2, 0]);
        let specials = &handle.upload(&[f32::NAN, f32::NEG_INFINITY, 0.0])?;
        gives(handle, isnan(specials), &[true, false, false]);
        gives(handle, isinf(specials), &[false, true, false]);
        Ok(())
    });
}

#[test]
fn inputs_broadcast_even_to_nothing() {
    on_every_back_end(|handle| {
        let (column, row) = (tensor(handle, &[10, 20], &[2, 1])?, handle.upload(&[1, 2, 3])?);
        let y = handle.elemwise(mul_add(&column, &row, &tensor(handle, &[5], &[])?))?;
        assert_holds(handle, &y, &[2, 3], &[15, 25, 35, 25, 45, 65]);
        let (none, one) = (handle.zeros::<f32>(&[0, 2])?, handle.zeros(&[1, 2])?);
        assert_holds(handle, &handle.elemwise(add(&none, &one))?, &[0, 2], &[]);
        Ok(())
    });
}

#[test]
fn any_input_can_be_in_place() {
    on_every_back_end(|handle| {
        let (ten, mut y) = (handle.upload(&[10])?, tensor(handle, &[1, 2, 3, 4], &[2, 2])?);
        let scratch = &mut Workspace::new(handle, 1 << 16)?;
        handle.elemwise_into(sub(&ten, InPlace), &mut y, scratch)?;
        handle.elemwise_into(mul(InPlace, InPlace), y.view_mut().select(1, 0)?, scratch)?;
        assert_eq!(handle.download(&y)?, [81, 8, 49, 6]);
        Ok(())
    });
}

#[test]
fn bad_inputs_are_named_and_nothing_is_written() {
    on_every_back_end(|handle| {
        let (two, three) = (&handle.zeros::<f32>(&[2])?, &handle.zeros::<f32>(&[3])?);
        let (mut y, mut flags) = (handle.upload(&[7.0; 2])?, handle.upload(&[true; 2])?);
        let scratch = &mut Workspace::new(handle, 1 << 16)?;
        let message = "input 0 with shape [2] does not broadcast with input 1 with shape [3]";
        assert_invalid(handle.elemwise_into(add(two, three), &mut y, scratch), message);
        assert_invalid(handle.elemwise_into(exp(three), &mut y, scratch), "must have shape [3]");
        assert_invalid(handle.elemwise(add(two, InPlace)), "input 1 is InPlace");
        assert_invalid(handle.elemwise_into(lt(two, InPlace), &mut flags, scratch), "dtype bool");
        let result = handle.elemwise_into(where_(InPlace, two, two), &mut y, scratch);
        assert_error(result, ErrorKind::Unsupported, "input 0 has unsupported dtype f32");

        // SAFETY: nothing reads the view, which is what this checks.
        let elsewhere =
            unsafe { View::from_raw_parts(std::ptr::dangling(), &[2], &[1], Device::Cuda(9))? };
        assert_invalid(handle.elemwise(add(two, elsewhere)), "input 1 is on device cuda:9");
        assert_eq!(handle.download(&y)?, [7.0; 2]);
        assert_eq!(handle.download(&flags)?, [true; 2]);
        Ok(())
    });
}
