use ge_aipp::{Picture, Settings};
use ge_isa::{Instr, Pipe};
use ge_ops::Op;
use ge_tensor::{DType, Tensor, TensorType};

use super::{INPUT, OUTPUT, Program, decode};
use crate::Fault;

const SHAPE: [usize; 4] = [2, 3, 6, 10];
const BYTES: u64 = 4 * 360;

/// Two images with the same settings, as `load_image` gives them.
fn load(settings: Settings, images: &[u8]) -> Result<Vec<f32>, Fault> {
    let record = Tensor::from_vec(&[Settings::WORDS], settings.to_words()).bytes();
    let (dst, dst_stride, src_stride, bursts, bytes) = (0, 96, 96, BYTES / 96, 96);
    let mut program = Program::default();
    program.npu(Instr::LoadImage {
        dst,
        images: INPUT + record.len() as u64,
        settings: INPUT,
        bursts,
        bytes,
        dst_stride,
        src_stride,
        first: 0,
        channels: 3,
        height: 6,
        width: 10,
        settings_stride: 0,
        images_bytes: images.len() as u64,
    });
    program.sync(Pipe::Mte2, Pipe::Mte1).npu(Instr::CopyToUb {
        dst,
        src: 0,
        bursts,
        bytes,
        dst_stride,
        src_stride,
    });
    program.sync(Pipe::Mte1, Pipe::Mte3).copy_out(OUTPUT, 0, BYTES);
    Ok(decode(DType::F32, program.run(1, &[&record, images].concat(), BYTES as usize)?.0))
}

#[test]
fn load_image_agrees_with_the_expansion_of_the_graph_op() {
    let crop_and_pad = "src_image_size_h: 8 src_image_size_w: 12 crop: true load_start_pos_h: 2 load_start_pos_w: 4
        crop_size_h: 3 crop_size_w: 7 padding: true top_padding_size: 1 bottom_padding_size: 2 left_padding_size: 3";
    for format in ["RGB888_U8", "XRGB8888_U8", "YUV420SP_U8"] {
        for keys in ["ax_swap_switch: true", "csc_switch: true rbuv_swap_switch: true", crop_and_pad] {
            let normalise = "mean_chn_0: 100 min_chn_1: 0.5 var_reci_chn_2: 0.017 padding_value: -3";
            let text = format!("aipp_op {{ aipp_mode: static input_format: {format} {normalise} {keys} }}");
            let resolved = ge_aipp::parse(&text).unwrap()[0]
                .resolve(Picture { channels: 3, size: Some([6, 10]) })
                .unwrap();
            let count = 2 * resolved.format.image_bytes(resolved.source.unwrap());
            let images: Vec<u8> = (0..count).map(|index| (index * index * 31 / 7) as u8).collect();

            let inputs = [
                Tensor::from_vec(&[count], images.clone()),
                Tensor::from_vec(&[1, 32], resolved.settings.to_words()),
            ];
            let ty = TensorType::new(DType::F32, SHAPE);
            let expected =
                ge_reference::evaluate_op(&Op::Aipp { shape: ty.shape.clone() }, &inputs, &ty).unwrap();
            assert!(load(resolved.settings, &images).unwrap() == expected.to_f32(), "{text}");
            assert!(matches!(load(resolved.settings, &images[..count / 2]), Err(Fault::Fail { .. })));
        }
    }
}
