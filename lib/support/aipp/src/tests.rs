use crate::*;

const SAMPLE: &str = include_str!("../samples/camera.cfg");
const PICTURE: Picture = Picture { channels: 3, size: Some([32, 32]) };

fn resolve(text: &str) -> anyhow::Result<Resolved> {
    parse(text)?[0].resolve(PICTURE)
}

#[test]
fn the_stored_sample_resolves() {
    let Resolved { format, source, settings, .. } = resolve(SAMPLE).unwrap();
    assert_eq!((format, source, settings.crop), (Format::Nv12, Some([40, 48]), [4, 8]));
    assert_eq!(settings.bias[0], 128 - 298 * 16 - 409 * 128);
    assert_eq!(Settings::from_words(settings.to_words().try_into().unwrap()), settings);
}

#[test]
fn spelling_does_not_matter() {
    let messy =
        SAMPLE.to_uppercase().replace(": ", "\t :").replace(" {", ":\n{").replace("TRUE\n", "True;#on\n");
    assert_eq!(resolve(&messy).unwrap(), resolve(SAMPLE).unwrap());
}

#[test]
fn the_defaults_of_canns_template_change_nothing() {
    let defaults = "{ related_input_name: \"\" raw_rgbir_to_f16_n: 8 rotation_angle: 0 cpadding_value: 0.0 ";
    let text = SAMPLE.replacen('{', defaults, 1);
    assert_eq!(resolve(&text).unwrap(), resolve(SAMPLE).unwrap());
    assert_eq!(parse(&text).unwrap()[0].related(), Related::Position(0));
}

#[test]
fn an_edge_must_be_the_only_one() {
    let covers = |edge: usize, readers| {
        let text = SAMPLE.replacen('{', &format!("{{ input_edge_idx: {edge} "), 1);
        parse(&text).unwrap()[0].ensure_covers(readers).is_ok()
    };
    assert_eq!([covers(0, 1), covers(0, 2), covers(1, 2), covers(1, 1)], [true, false, false, false]);
}

#[test]
fn swaps_pick_the_bytes() {
    let offsets =
        |keys: &str| resolve(&format!("aipp_op {{ aipp_mode: static {keys} }}")).unwrap().settings.offsets;
    assert_eq!(offsets("input_format: XRGB8888_U8"), [0, 1, 2]);
    assert_eq!(offsets("input_format: XRGB8888_U8 ax_swap_switch: true rbuv_swap_switch: true"), [3, 2, 1]);
    assert_eq!(offsets("input_format: YUV420SP_U8 rbuv_swap_switch: true"), [0, 1, 0]);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (keys, expected) in [
        ("maen_chn_0: 1", "unknown key \"maen_chn_0\"\n  help: did you mean"),
        ("crop true", "crop has no colon"),
        ("crop：true", "`：` is a full-width character\n  help: type `:` instead"),
        ("crop : true，", "`，` is a full-width character"),
        ("crop:\npadding: true", "crop has no value"),
        ("aipp_mode: static", "aipp_mode is already given in line 1"),
        ("mean_chn_0: 1.5", "mean_chn_0 is \"1.5\""),
        ("resize: true", "resize is \"true\""),
        ("src_image_size_h: 40", "src_image_size_h gives a height of 40, and the model takes 32"),
        ("crop: true src_image_size_h: 40 load_start_pos_h: 10", "load_start_pos_h ends the crop at 42"),
        (
            "crop: true src_image_size_h: 40 load_start_pos_h: 3",
            "load_start_pos_h is 3, and YUV420SP_U8 needs it even",
        ),
    ] {
        let message = resolve(&format!("aipp_op {{ aipp_mode: static input_format: YUV420SP_U8\n{keys} }}"))
            .unwrap_err();
        assert!(message.to_string().starts_with(&format!("line 2: {expected}")), "{message}");
    }
}

#[test]
fn roles_print_and_parse() {
    for role in [Role::Image(Encoding::Nv12Full), Role::DynamicImage, Role::Settings(PICTURE)] {
        assert_eq!(role.to_string().parse::<Role>().unwrap(), role);
    }
}
