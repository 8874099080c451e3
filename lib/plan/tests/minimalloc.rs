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
fn mistakes_name_their_line() {
    let rows = ["a,0,3", "\r\n\r\na,0,3,-1", "a,3,3,1", "a,0,1,1\r\na,0,1,1", "a,0,1,9999999999999999999"];
    let files = rows.map(|rows| format!("id,lower,upper,size\n{rows}"));
    let files =
        files.iter().map(String::as_str).chain(["", "id,lower,upper", "id,lower,upper,size,alignment"]);
    let messages: Vec<_> = files.map(|text| format!("{:#}", CsvProblem::parse(text).unwrap_err())).collect();
    insta::assert_snapshot!(messages.join("\n"), @r#"
    line 2: 3 fields, but the header has 4
    line 4: size must be a whole number from 0 up, not "-1"
    line 2: upper (3) must be greater than lower (3)
    line 3: the id "a" is already on line 2
    line 2: the sizes add up to more than 2^60 bytes
    the file is empty
      help: the first line must name the columns id, lower, upper and size
    line 1: there is no column "size"
      help: the first line must name the columns id, lower, upper and size
    line 1: the column "alignment" is not supported
      help: round the sizes up to it
    "#);
}
