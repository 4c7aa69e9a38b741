//! Functions in rhai. A script sees its arguments and nothing else: no clock, files or modules.
//!
//! Operations and sizes are limited by counting, so a row that fails does so every time, and its
//! error can be retracted. Only the limit on time cannot be repeated, so it cancels instead.

use std::cell::Cell;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use freshet_types::{Error, Numeric, Result, SqlState, Type, Value};
use rhai::{AST, Dynamic, Engine, EvalAltResult, OptimizationLevel, Scope};
use serde::{Deserialize, Serialize};

use super::rewrite::rewrite;
use super::{Cache, Routine, decimal, values};

const MAX_OPERATIONS: u64 = 1_000_000;
const MAX_TIME: Duration = Duration::from_secs(5);
/// These three hold for each value, with all that is nested in it.
const MAX_STRING_BYTES: usize = 1 << 20;
const MAX_ARRAY_ITEMS: usize = 100_000;
const MAX_MAP_ITEMS: usize = 10_000;
const MAX_VARIABLES: usize = 128;
const MAX_DEPTH: usize = 32;
/// Values nest as deep as there are operations, and are dropped and copied by recursion.
const STACK_BYTES: usize = 256 << 20;

thread_local! {
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let mut engine = Engine::new();
    engine
        .set_optimization_level(OptimizationLevel::None)
        .set_strict_variables(true)
        .set_max_operations(MAX_OPERATIONS)
        .set_max_string_size(MAX_STRING_BYTES)
        .set_max_array_size(MAX_ARRAY_ITEMS)
        .set_max_map_size(MAX_MAP_ITEMS)
        .set_max_variables(MAX_VARIABLES)
        .set_max_call_levels(MAX_DEPTH)
        .set_max_expr_depths(2 * MAX_DEPTH, 2 * MAX_DEPTH)
        .disable_symbol("eval")
        .on_print(|_| {})
        .on_debug(|_, _, _| {})
        .on_progress(|operations| {
            freshet_types::interrupt::check();
            let is_late =
                operations % 64 == 0 && DEADLINE.get().is_some_and(|at| at < Instant::now());
            is_late.then_some(Dynamic::UNIT)
        });
    let refuse = || -> Result<(), Box<EvalAltResult>> { Err("a function cannot sleep".into()) };
    engine.register_fn("sleep", move |_: rhai::INT| refuse());
    engine.register_fn("sleep", move |_: rhai::FLOAT| refuse());
    decimal::register(&mut engine);
    values::register(&mut engine);
    engine
});

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Script {
    source: String,
    /// What it calls its arguments.
    names: Vec<String>,
    #[serde(skip)]
    compiled: Cache<Arc<AST>>,
}

impl Script {
    pub fn new(source: &str, names: Vec<String>) -> Result<Self> {
        let script = Self { source: source.to_owned(), names, compiled: Cache::default() };
        script.compile(source)?;
        Ok(script)
    }

    fn compile(&self, source: &str) -> Result<Arc<AST>> {
        // Only the names count: a constant's value would be folded into the script.
        let mut scope = Scope::new();
        self.names.iter().for_each(|name| _ = scope.push(name.as_str(), ()));
        let compiled = ENGINE.compile_with_scope(&scope, source).map(Arc::new);
        compiled.map_err(|cause| Error::new(SqlState::SYNTAX_ERROR, format!("rhai: {cause}")))
    }

    pub(super) fn run(&self, routine: &Routine, arguments: Vec<Value>) -> Result<Value> {
        let compiled = self.compiled.get(|| {
            // A function that takes or gives a `numeric` reads its literals as SQL does.
            let mut types = routine.parameters.iter().chain([&routine.ty]);
            let is_exact = types.any(|ty| ty.contains(&|ty| matches!(ty, Type::Numeric(_))));
            self.compile(&rewrite(&self.source, is_exact))
        })?;
        stacker::maybe_grow(STACK_BYTES / 8, STACK_BYTES, || {
            let mut scope = Scope::new();
            for ((name, value), ty) in self.names.iter().zip(arguments).zip(&routine.parameters) {
                scope.push_dynamic(name.as_str(), values::to_script(value, ty)?);
            }
            decimal::start_call();
            DEADLINE.set(Some(Instant::now() + MAX_TIME));
            let result = ENGINE.eval_ast_with_scope(&mut scope, compiled);
            values::from_script(result.map_err(|cause| failure(&cause))?, &routine.ty)
        })
    }
}

fn failure(cause: &EvalAltResult) -> Error {
    use EvalAltResult::*;
    let (code, message) = match cause.unwrap_inner() {
        ErrorTerminated(..) => {
            (SqlState::QUERY_CANCELED, format!("the function ran for more than {MAX_TIME:?}"))
        }
        ErrorTooManyOperations(_) => {
            let message = format!("the function took more than {MAX_OPERATIONS} operations");
            (SqlState::PROGRAM_LIMIT_EXCEEDED, message)
        }
        limit @ (ErrorDataTooLarge(..) | ErrorStackOverflow(_) | ErrorTooManyVariables(_)) => {
            (SqlState::PROGRAM_LIMIT_EXCEEDED, format!("rhai: {limit}"))
        }
        ErrorRuntime(thrown, _) if let Some(error) = thrown.clone().try_cast::<Error>() => {
            return error;
        }
        ErrorRuntime(thrown, _) if let Some(number) = thrown.clone().try_cast::<Numeric>() => {
            (SqlState::RAISE_EXCEPTION, number.to_string())
        }
        ErrorRuntime(thrown, _) => (SqlState::RAISE_EXCEPTION, thrown.to_string()),
        other => (SqlState::EXTERNAL_ROUTINE_EXCEPTION, format!("rhai: {other}")),
    };
    Error::new(code, message.replace('\0', ""))
}
