//! Graders on the work of an external agent.

use serde_json::json;

use super::{FIX, delegate, project, run};
use crate::graders::scores;
use crate::support::*;

#[test]
fn graders_see_the_calls_of_its_subagents_and_its_run_is_graded_again() {
    let project =
        project("graders: [{tool: Bash, input: fixed, after: Agent}, {tool: Bash, max: 0}]");
    let server = Server::start(&[delegate("Fix it.", &[bash(FIX), say("Ok.")]), say("Done.")]);
    let first = run(&server, &project, &["--out", "run"]).exits(1).result();
    assert_eq!(scores(&first), json!([1.0, 0.0]));

    project.write("t/task.yaml", project.read("t/task.yaml").replace("max: 0", "max: 1"));
    let again = project.nano(&["grade", "run", "--json"]).exits(0).result();
    assert_eq!(again["agent"], first["agent"]);
}
