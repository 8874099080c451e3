use ge_plan::CsvProblem;

fn solved(text: &str) -> String {
    let problem = CsvProblem::parse(text).unwrap();
    String::from_utf8(problem.solution(&problem.solve()).unwrap()).unwrap()
}

#[test]
fn upper_is_not_part_of_a_lifetime() {
    insta::assert_snapshot!(solved("id,lower,upper,size\n\"a,1\",0,3,8\nb,3,9,4\nc,0,9,2\n"), @r#"
    id,lower,upper,size,offset
    "a,1",0,3,8,0
    b,3,9,4,0
    c,0,9,2,8
    "#);
}

#[test]
fn spelling_does_not_matter() {
    let plain = solved("id,lower,upper,size\na,0,3,8\n");
    assert_eq!(solved("\r\n Size , ID,Upper,lower\r\n\r\n 8 , a ,3,0"), plain);
    assert_eq!(solved("id;lower;upper;size;\na;0;3;8;\n"), plain);
    assert_eq!(solved("id\tnote\tlower\tupper\tsize\na\tx, y\t0\t3\t8\n"), plain);
    assert_eq!(solved(&plain), plain);
}

#[test]
fn each_offset_is_a_multiple_of_its_alignment() {
    insta::assert_snapshot!(solved("id,lower,upper,size,alignment\na,0,2,5,\nb,0,2,3,4\nc,1,3,4,4\n"), @r"
    id,lower,upper,size,alignment,offset
    a,0,2,5,1,3
    b,0,2,3,4,0
    c,1,3,4,4,8
    ");
}

#[test]
fn alignments_hold_whichever_method_packs() {
    // So many buffers that are live at once go to the heap, and the few to the search.
    for count in [12, 5000] {
        let alignment = |row: usize| [1, 3, 8, 64][row % 4];
        let rows = (0..count).map(|row| format!("{row},{},9,{},{}\n", row % 5, 1 + row % 7, alignment(row)));
        let text = format!("id,lower,upper,size,alignment\n{}", rows.collect::<String>());
        let problem = CsvProblem::parse(&text).unwrap();
        let offsets = problem.solve().offsets;
        assert!(offsets.iter().enumerate().all(|(row, offset)| offset % alignment(row) == 0));
        let mut spans: Vec<_> =
            offsets.iter().zip(problem.buffers()).map(|(&at, buffer)| (at, at + buffer.bytes)).collect();
        spans.sort_unstable();
        assert!(spans.windows(2).all(|pair| pair[0].1 <= pair[1].0));
    }
}

#[test]
fn a_row_of_sums_is_named() {
    let with_row = |row: &str| CsvProblem::parse(&format!("id,lower,upper,size\na,0,3,8\nb,3,9,4\n{row}"));
    for row in ["Total,3,12,12", "Total,,,12", "Total,12"] {
        let message = with_row(row).unwrap_err().to_string();
        assert!(message.starts_with("line 4: the row \"Total\" looks like"), "{message}");
    }
    assert_eq!(with_row("total,3,12,4").unwrap().buffers().len(), 3);
}

#[test]
fn mistakes_name_their_line() {
    let rows = ["a,0,3", "\r\n\r\na,0,3,-1", "a,3,3,1", "a,0,1,1\r\na,0,1,1", "a,0,1,9999999999999999999"];
    let files = rows.map(|rows| format!("id,lower,upper,size\n{rows}"));
    let others = ["", "id,lower,upper", "id,lower,upper,size,alignment\na,0,1,1,0"];
    let files = files.iter().map(String::as_str).chain(others);
    let messages: Vec<_> = files.map(|text| format!("{:#}", CsvProblem::parse(text).unwrap_err())).collect();
    insta::assert_snapshot!(messages.join("\n"), @r#"
    line 2: 3 fields, but the header has 4, in the row "a"
    line 4: size must be a whole number from 0 up, not "-1", in the row "a"
    line 2: upper (3) must be greater than lower (3), in the row "a"
    line 3: the id "a" is already on line 2
    line 2: the sizes add up to more than 2^60 bytes
    the file is empty
      help: the first line must name the columns id, lower, upper and size
    line 1: there is no column "size"
      help: the first line must name the columns id, lower, upper and size
    line 2: alignment must be 1 or more, in the row "a"
    "#);
}
