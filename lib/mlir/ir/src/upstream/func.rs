//! The `func` dialect, and the names of a model's inputs and outputs.

use crate::{Attribute, Block, Builder, ToAttribute, Type, Value};

include_views!("func");

/// On an argument or a result: its name in the source model.
const NAME: &str = "ge.name";
const ARGUMENTS: &str = "arg_attrs";
const RESULTS: &str = "res_attrs";

impl<'ir> Func<'ir> {
    /// A function with an empty entry block. [`Func::finish`] gives it its results.
    pub fn create(builder: &Builder<'ir>, name: &str, arguments: &[Type<'ir>]) -> Self {
        let function = Self::build(builder, name, Type::function(builder.context(), arguments, &[]));
        function.body().add_block(arguments);
        function
    }

    /// The block whose arguments are the function's. Panics for a declaration.
    pub fn entry(self) -> Block<'ir> {
        self.body().block()
    }

    /// True unless it is marked `private` or `nested`.
    pub fn is_public(self) -> bool {
        self.sym_visibility().is_none_or(|visibility| visibility == "public")
    }

    pub fn set_private(self) -> Self {
        self.set_sym_visibility("private")
    }

    /// The operands of its `return`.
    pub fn returned(self) -> Vec<Value<'ir>> {
        self.terminator().map(|op| op.operands()).unwrap_or_default()
    }

    fn terminator(self) -> Option<Return<'ir>> {
        self.body().blocks().last()?.last_op()?.view()
    }

    /// Adds or replaces its `return`, and updates its type.
    pub fn finish(self, results: &[Value<'ir>]) {
        if let Some(old) = self.terminator() {
            old.erase();
        }
        Return::build(&Builder::at_end(self.entry()), results);
        self.update_type();
    }

    /// Makes its type agree with its entry block and its `return`, after either has changed.
    pub fn update_type(self) {
        let types = |values: Vec<Value<'ir>>| values.into_iter().map(Value::ty).collect::<Vec<_>>();
        let (arguments, results) = (types(self.entry().arguments()), types(self.returned()));
        self.set_function_type(Type::function(self.context(), &arguments, &results));
        for list in [ARGUMENTS, RESULTS].into_iter().filter(|list| self.has_attribute(list)) {
            self.set_attribute(list, self.dictionaries(list));
        }
    }

    /// What the source model calls this input.
    pub fn argument_name(self, index: usize) -> Option<&'ir str> {
        self.argument_attribute(index, NAME)?.get().ok()
    }

    /// The same, or `input0` and so on for one that it gave no name.
    pub fn input_name(self, index: usize) -> String {
        self.argument_name(index).map_or_else(|| format!("input{index}"), String::from)
    }

    /// What the source model calls this output.
    pub fn result_name(self, index: usize) -> Option<&'ir str> {
        self.result_attribute(index, NAME)?.get().ok()
    }

    /// It takes time and memory for each argument, so name them all with [`Func::set_argument_names`].
    pub fn set_argument_name(self, index: usize, name: &str) {
        self.set_argument_attribute(index, NAME, name);
    }

    /// Call this after [`Func::finish`]. Name them all with [`Func::set_result_names`].
    pub fn set_result_name(self, index: usize, name: &str) {
        self.set_result_attribute(index, NAME, name);
    }

    /// Names the arguments from the first on.
    pub fn set_argument_names(self, names: impl IntoIterator<Item: AsRef<str>>) {
        self.set_names(ARGUMENTS, names);
    }

    /// Names the results from the first on. Call this after [`Func::finish`].
    pub fn set_result_names(self, names: impl IntoIterator<Item: AsRef<str>>) {
        self.set_names(RESULTS, names);
    }

    /// An entry of the `{...}` behind an argument's type.
    pub fn argument_attribute(self, index: usize, key: &str) -> Option<Attribute<'ir>> {
        self.attribute::<Attribute>(ARGUMENTS).ok()??.element(index)?.entry(key)
    }

    /// An entry of the `{...}` behind a result's type.
    pub fn result_attribute(self, index: usize, key: &str) -> Option<Attribute<'ir>> {
        self.attribute::<Attribute>(RESULTS).ok()??.element(index)?.entry(key)
    }

    /// `key` needs a prefix, such as `ge.`.
    pub fn set_argument_attribute(self, index: usize, key: &str, value: impl ToAttribute) {
        self.set_entries(ARGUMENTS, key, [(index, value.to_attribute(self.context()))]);
    }

    /// As [`Func::set_argument_attribute`], after [`Func::finish`].
    pub fn set_result_attribute(self, index: usize, key: &str, value: impl ToAttribute) {
        self.set_entries(RESULTS, key, [(index, value.to_attribute(self.context()))]);
    }

    fn set_names(self, list: &str, names: impl IntoIterator<Item: AsRef<str>>) {
        let names = names.into_iter().map(|name| name.as_ref().to_attribute(self.context()));
        self.set_entries(list, NAME, names.enumerate());
    }

    /// MLIR keeps each version of the list for ever, so many values are best set at once.
    fn set_entries(self, list: &str, key: &str, values: impl IntoIterator<Item = (usize, Attribute<'ir>)>) {
        let mut dictionaries = self.dictionaries(list);
        for (index, value) in values {
            let mut entries: Vec<(&str, _)> = dictionaries[index].entries().unwrap_or_default();
            entries.retain(|(name, _)| *name != key);
            entries.push((key, value));
            dictionaries[index] = Attribute::dictionary(self.context(), &entries);
        }
        if !dictionaries.is_empty() {
            self.set_attribute(list, dictionaries);
        }
    }

    /// One for each argument or result in its type.
    fn dictionaries(self, list: &str) -> Vec<Attribute<'ir>> {
        let (arguments, results) = self.function_type().signature().unwrap_or_default();
        let count = if list == ARGUMENTS { arguments.len() } else { results.len() };
        let mut dictionaries: Vec<_> = self.attribute(list).ok().flatten().unwrap_or_default();
        dictionaries.resize(count, Attribute::dictionary(self.context(), &[]));
        dictionaries
    }
}
