//! Tells whether two threads are workers on one job.

use super::{Report, ownership::Owner, symbolized::FunctionId};
use crate::collect::{NodeId, ThreadTrace};
use shared::record::Place;

impl Report<'_> {
    /// Whether two threads ran the same routine at the same time, as the workers of a pool do. One
    /// of them may be a main thread that calls that routine too. It takes a live run with stacks.
    pub fn are_peers(&self, first_tid: u32, second_tid: u32) -> bool {
        let traces = &self.samples.thread_traces;
        let (Some(first), Some(second)) = (traces.get(first_tid), traces.get(second_tid)) else {
            return false;
        };
        let overlap = first.span.0 <= second.span.1 && second.span.0 <= first.span.1;
        overlap && (self.runs_routine_of(first, second) || self.runs_routine_of(second, first))
    }

    /// The place in the program's own code of one of a thread's later samples.
    pub fn typical_caller(&self, tid: u32) -> Option<Place> {
        let stacks = self.samples.thread_traces.get(tid)?.stacks;
        stacks
            .into_iter()
            .rev()
            .find_map(|stack| self.caller(stack))
    }

    /// A thread's routine is the outermost of the program's functions in its stacks.
    fn runs_routine_of(&self, thread: &ThreadTrace, other: &ThreadTrace) -> bool {
        let functions: Vec<_> = thread
            .stacks
            .iter()
            .flat_map(|&stack| self.own_functions(stack))
            .collect();
        let mut routines = other
            .stacks
            .iter()
            .filter_map(|&stack| self.own_functions(stack).last());
        routines.any(|routine| functions.contains(&routine))
    }

    /// The program's own functions in a stack, the innermost first.
    fn own_functions(&self, stack: NodeId) -> impl Iterator<Item = FunctionId> {
        let addresses = self.samples.tree.frames(stack);
        let own =
            addresses.filter(|&address| self.callers().of_address(address).owner == Owner::Program);
        own.map(|address| self.symbols.function_id(address))
    }
}
