//! The form of every front end's table of importers.

/// Defines `Importer`, a row of the table, for the `Node` in scope. Any fields that are passed come
/// between the op's name and its function.
macro_rules! define_importer {
    ($($(#[$doc:meta])* $field:ident: $ty:ty),*) => {
        #[derive(Clone, Copy)]
        enum Function {
            One(fn(Node) -> Result<Expr>),
            Many(fn(Node) -> Result<Vec<Expr>>),
        }

        #[derive(Clone, Copy)]
        pub struct Importer {
            pub op_type: &'static str,
            $($(#[$doc])* pub $field: $ty,)*
            function: Function,
            /// A limit that users should know of.
            note: &'static str,
        }

        impl Importer {
            pub const fn new(op_type: &'static str, $($field: $ty,)* function: fn(Node) -> Result<Expr>) -> Self {
                Self { op_type, $($field,)* function: Function::One(function), note: "" }
            }

            /// For an op with several outputs. The function may give more than the node uses.
            pub const fn many(
                op_type: &'static str,
                $($field: $ty,)*
                function: fn(Node) -> Result<Vec<Expr>>,
            ) -> Self {
                Self { op_type, $($field,)* function: Function::Many(function), note: "" }
            }

            pub const fn note(self, note: &'static str) -> Self {
                Self { note, ..self }
            }

            pub fn run(self, node: Node) -> Result<Vec<Expr>> {
                match self.function {
                    Function::One(function) => Ok(vec![function(node)?]),
                    Function::Many(function) => function(node),
                }
            }
        }
    };
}

pub(crate) use define_importer;

/// A section of the docs that lists ops by name, each with its note.
pub fn listing<'a>(title: &str, ops: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    const WIDTH: usize = 100;
    let mut lines = vec![String::new()];
    for (op_type, note) in ops {
        let entry =
            if note.is_empty() { format!("`{op_type}`, ") } else { format!("`{op_type}` ({note}), ") };
        match lines.last_mut() {
            Some(line) if line.len() + entry.len() <= WIDTH => *line += &entry,
            _ => lines.push(entry),
        }
    }
    let lines: Vec<_> = lines.iter().map(|line| line.trim_end()).collect();
    format!("\n## {title}\n\n{}\n", lines.join("\n").trim_end_matches(','))
}
