use megenginelite::Workspace;

use crate::*;

#[test]
fn tile_copies_axes_and_repeat_copies_elements() {
    on_every_back_end(|handle| {
        let x = tensor(handle, &[1_u8, 2, 3, 4], &[2, 2])?;
        assert_holds(handle, &handle.tile(&x, &[2])?, &[2, 4], &[1, 2, 1, 2, 3, 4, 3, 4]);
        assert_holds(handle, &handle.repeat(&x, &[2, 1])?, &[4, 2], &[1, 2, 1, 2, 3, 4, 3, 4]);
        let turned = x.view().transpose(0, 1)?;
        let stacked = handle.tile(turned, &[2, 1, 1])?;
        assert_holds(handle, &stacked, &[2, 2, 2], &[1, 3, 2, 4, 1, 3, 2, 4]);
        assert_holds(handle, &handle.repeat(&x, &[])?, &[2, 2], &[1, 2, 3, 4]);
        assert_holds(handle, &handle.tile(&x, &[0, 3])?, &[0, 6], &[]);

        let flags = handle.repeat(&handle.upload(&[true, false])?, &[2])?;
        assert_holds(handle, &flags, &[4], &[true, true, false, false]);
        let no_copies = handle.zeros::<f32>(&[0])?;
        assert_holds(handle, &handle.tile_backward(&no_copies, &[2], &[0])?, &[2], &[0.0; 2]);
        Ok(())
    });
}

#[test]
fn each_gradient_is_its_operators_adjoint() {
    const SHAPE: [usize; 2] = [7, 5];
    const TIMES: [usize; 3] = [2, 3, 4];
    on_every_back_end(|handle| {
        let integers = |shape: &[usize]| {
            let values = noise(shape.iter().product()).into_iter().map(|x| (x * 256.0) as i64);
            tensor(handle, &values.collect::<Vec<_>>(), shape)
        };
        let dot = |a: &Tensor<i64>, b: &Tensor<i64>| -> Result<i64> {
            assert_eq!(a.shape(), b.shape());
            Ok(handle.download(a)?.iter().zip(handle.download(b)?).map(|(a, b)| a * b).sum())
        };
        let (x, dy) = (integers(&SHAPE)?, integers(&[2, 21, 20])?);
        let (y, dx) = (handle.tile(&x, &TIMES)?, handle.tile_backward(&dy, &SHAPE, &TIMES)?);
        assert_eq!(dot(&y, &dy)?, dot(&x, &dx)?);
        let (y, dx) = (handle.repeat(&x, &TIMES)?, handle.repeat_backward(&dy, &SHAPE, &TIMES)?);
        assert_eq!(dot(&y, &dy)?, dot(&x, &dx)?);
        Ok(())
    });
}

#[test]
fn bad_counts_are_named_and_nothing_is_written() {
    on_every_back_end(|handle| {
        let (x, mut y) = (handle.zeros::<i16>(&[2])?, handle.upload(&[7; 4])?);
        let scratch = &mut Workspace::new(handle, 1 << 16)?;
        assert_invalid(handle.tile_into(&x, &mut y, &[3], scratch), "must have shape [6]");
        assert_invalid(handle.repeat_into(&x, &mut y, &[1; 9], scratch), "repeat: times has 9");
        assert_invalid(handle.tile(&x, &[usize::MAX]), "overflows");
        assert_invalid(handle.tile(&x, &[1 << 62]), "overflows");
        assert_invalid(handle.repeat(&x, &[1 << 32, 1 << 32]), "overflows");
        assert_invalid(handle.tile_backward_into(&x, &mut y, &[2], scratch), "dy has shape [2]");
        assert_invalid(handle.repeat_backward(&x, &[1; 9], &[2]), "shape has 9");
        assert_eq!(handle.download(&y)?, [7; 4]);
        Ok(())
    });
}
