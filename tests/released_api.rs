//! Names everything that the first release of the library exported, so that losing a name is a
//! compile error. A renamed item keeps its old name here, through a deprecated alias.

#![allow(deprecated, dead_code, unused_imports, elided_lifetimes_in_paths)]

use nano_run::{batch, config, model, policy, report, supervise_if_asked, task};
use nano_run::{tools, workspace, yaml};

/// Imports each module's functions and constants.
macro_rules! items {
    ($($($module:ident)::+: $($item:ident)*;)*) => {
        $(const _: () = { use nano_run::$($module)::+::{$($item),*}; };)*
    };
}

/// Names each type, its public fields, its variants, and its methods and associated constants.
macro_rules! types {
    ($($($path:ident)::+ {
        $(fields($($field:ident)*))? $(variants($($variant:ident)*))? $(members($($member:ident)*))?
    })*) => {
        $(const _: fn() = || {
            use $($path)::+ as Type;
            $($(let _ = |value: &Type| { let _ = &value.$field; };)*)?
            $($(let _ = |value: &Type| matches!(value, Type::$variant { .. });)*)?
            $($(let _ = Type::$member;)*)?
        };)*
    };
}

items! {
    batch: digest file_digest run all_limits;
    batch::pool: run contain;
    batch::shard: parse assign;
    cli: main;
    model: estimate_tokens variables nothing_configured keys http_client parse_wait;
    policy: simple_commands redirected_inputs;
    report::figures: percent points dollars tokens duration some_of;
    report: PAGE remove_all write_all write_atif append_step_summary setbacks;
    report::stats: mean interval;
    task: schema relative pattern_for_path discover parse_duration parse_dollars output_regex;
    text: read_file read harmless without_controls one_line clip around_cut cuts tail size hex count
        nearest;
    tools: splice;
    workspace: MANIFEST_NAMES;
    yaml: parse parse_with_hints render line_of;
}

types! {
    batch::Entry { fields(location problem serial replay_without_key) }
    batch::Filter { variants(Text Glob) }
    batch::Finished { fields(entry result reused) }
    // Its `turns` had a private type, so no program could make one.
    batch::Options { fields(repeat jobs fail_fast budget) }
    batch::Plan { fields(spent) members(new trials reused folder into_folder) }
    batch::RunFolder { fields(path run_id) members(at fresh) }
    batch::Selection { fields(paths root filters tags skipped_tags) }
    batch::Stop { variants(FailFast Fatal) }
    batch::Suite { fields(entries hash shard) members(select keep_shard load) }
    batch::Watcher {}
    batch::pool::Pulse { members(beat) }
    config::AgentType { fields(name description prompt max_turns) members(may_use) }
    config::Handler { fields(event command args timeout blocks_on_failure advisory source)
        members(applies repeats) }
    config::HookEvent { variants(SessionStart UserPromptSubmit PreToolUse PostToolUse
        PostToolUseFailure Stop SubagentStart SubagentStop PreCompact SessionEnd) }
    config::HookSet { members(of_manifest is_empty on) }
    config::Project { fields(settings instructions servers skills agents) members(read
        instructions_for) }
    config::Scoped { fields(name text) }
    config::Server { fields(name transport timeout) }
    config::Settings { fields(mode has_allow_list rules hooks env warnings switches) members(of_task
        merge) }
    config::Skill { fields(name description argument_hint argument_names folder body rules hidden
        runs_commands) }
    config::Transport { variants(Stdio Http) }
    model::Cassette { fields(turns) members(load of_trial render staleness) }
    model::Client { members(new info identity) }
    model::Fingerprint { members(new) }
    model::Model { variants(Live Replay) members(replay info reply for_subagent drift stop_before
        wants_compaction has_price context_window) }
    model::ModelError { variants(Overflow Stopped Failed) }
    model::Options {}
    model::Position { members(parse of_call call_id after subagent find missing) }
    model::Progress { variants(Text Billed Retry Waiting Silent Warning) }
    model::Provider { variants(Anthropic OpenAi OpenAiChat) members(ALL path) }
    model::Replay {}
    model::Reply { fields(turn finish usage) }
    model::Request { fields(system tools messages summary) }
    model::ScriptedCall { fields(tool input malformed outcome turns) }
    model::ScriptedTurn { fields(summary text calls finish) }
    policy::Call { fields(tool input hook_allows place) }
    policy::Condition { members(parse matches) }
    policy::Decision { variants(Allow Ask Deny) }
    policy::Effect { variants(Allow Ask Deny) }
    policy::Mode { variants(Default AcceptEdits Plan DontAsk BypassPermissions) }
    policy::Policy { fields(mode rules) members(decide offers hides rule_to_allow) }
    policy::Rules { members(add extend) }
    report::Comparison { fields(schema_version base new paired_tasks test changed warnings)
        members(of verdict conclusion facts) }
    report::Counts { fields(planned passed failed errors unfinished fatal replayed with_denials
        with_tampering with_drift with_mismatch) }
    report::Gate { fields(name verdict message) members(errors) }
    report::Gates { fields(min_pass_rate max_errors baseline) }
    report::Run { fields(folder) members(load has_verdicts) }
    report::Setback { members(verdict task extent reason clue command) }
    report::Shards { members(gather merge_into) }
    report::Summary { fields(schema_version run_id nano_version started_at model sandbox_tier shard
        verdict gates trials pass_rate interval judged_tasks samples pass_k flaky error_kinds
        stop_reasons usage mean_turns mean_duration_ms comparison tasks) members(of tally facts
        notes) }
    report::TaskChange { fields(task base new) members(change) }
    report::stats::Interval { fields(low high) }
    report::stats::Pair { fields(base new) }
    report::stats::PairedTest { fields(base_pass_rate new_pass_rate p_value significant_drop
        detectable_drop) members(of) }
    report::stats::Score { members(new samples rate pass_at pass_all) }
    task::Limits { fields(turns time tokens cost cost_is_stated command memory) }
    task::Location { fields(id path folder root) }
    task::Oracle { fields(run timeout output junit must_pass error_exit) }
    task::Setup { fields(run timeout) }
    task::StatedLimits { fields(turns time tokens cost command memory) members(resolve) }
    task::Task { fields(location prompt system tags source requires setup network unix_sockets
        serial test settings oracle protect writable report replay_without_key limits hidden
        solution cassette) members(digest load) }
    tools::Builtin { members(parse) }
    tools::Context { fields(workspace sandbox test command_timeout read_only env_file) }
    tools::Mismatch { variants(Nowhere Several TooLarge) }
    tools::Spliced { fields(bytes replacements first_line) }
    tools::Toolbox { members(new specs run diff todos) }
    workspace::Guard { members(new SET_ASIDE in_checkout put_back) }
    workspace::Layer { variants(Folder Patch) members(digest) }
    workspace::Origin { variants(TaskFolder Folder Commit) }
    workspace::Patterns { members(new lines covers) }
    workspace::Protection { members(new covers) }
    workspace::Rules { fields(checkers project_files decoys protect writable) }
    workspace::Settled { fields(tampered tampered_patch changed patch warnings) }
    workspace::Source { fields(origin project_root overlay exclude include leave_out) members(digest
        private_places) }
    workspace::Template { members(of_folder after_setup has copy_to) }
    workspace::Watch { members(begin changes) }
    workspace::Workspace { members(glob remove lay open dir path texts read) }
    yaml::Hints {}
}

/// Stands for an argument of any type. Nothing in this file runs.
fn any<T>() -> T {
    unreachable!()
}

struct OwnPlace;

impl policy::Place for OwnPlace {
    fn cwd(&self) -> String {
        any()
    }

    fn resolve(&self, _: &str) -> String {
        any()
    }

    fn names(&self, _: &str) -> Vec<String> {
        any()
    }
}

fn generic_items(batch::pool::Job { key, serial, patience, work }: batch::pool::Job<(), ()>) {
    let _ = (key, serial, patience, work);
    let _ = workspace::Template::list(any(), any);
}

/// Uses the types that a program cannot name, but can get a value of.
fn reachable_types(finished: &batch::Finished) {
    let baseline = workspace::Template::copy_to(any(), any()).unwrap();
    let _ = baseline.protected_names(any());
    let _: workspace::Settled = baseline.settle(any(), any(), None).unwrap();
    baseline.hide(any()).unwrap().lay(any()).unwrap();

    let problem = task::discover(any(), None).err().unwrap().at_line(1);
    let _ = (problem.file, problem.line, problem.message);
    let failure = batch::pool::contain(|| ()).unwrap_err();
    let _ = (failure.stop_reason(), failure.kind, failure.message, failure.fatal);
    let shard = batch::shard::parse(any()).unwrap();
    let _ = (shard.index, shard.total);

    let result = finished.result;
    let _ = (result.usage.prompt_tokens(), result.usage.total_tokens());
    let call = &result.transcript[0].calls[0];
    let _ = (call.final_input(), call.outcome.ran());
}
