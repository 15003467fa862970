//! The TodoWrite tool, with which the model keeps a to-do list.

use std::{fmt, mem};

use serde::Serialize;
use serde_json::{Value, json};

use super::input::{Input, invalid_value};
use super::output::MAX_OUTPUT;
use crate::message::ToolOutput;
use crate::text::clip;

/// The model's to-do list.
#[derive(Default, Serialize)]
pub struct TodoList(Vec<Todo>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Todo {
    content: String,
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    active_form: Option<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    Completed,
}

impl TodoList {
    pub fn parse(input: Input<'_>) -> Result<Self, String> {
        let given = &input.0["todos"];
        // Small models send the list as JSON in a string.
        let decoded: Option<Value> = given.as_str().and_then(|it| serde_json::from_str(it).ok());
        let items = decoded.as_ref().unwrap_or(given).as_array();
        let items = items.ok_or_else(|| invalid_value("todos", "a list", given))?;
        let todos = items.iter().zip(1..).map(|(item, number)| {
            Todo::parse(Input(item)).map_err(|fault| format!("in to-do {number}, {fault}"))
        });
        todos.collect::<Result<_, _>>().map(Self)
    }

    pub fn replace(&mut self, new: Self) -> ToolOutput {
        let old = mem::replace(self, new);
        let text = if self.0.is_empty() { "The list is empty.".into() } else { self.to_string() };
        ToolOutput::ok(clip(&text, MAX_OUTPUT))
            .with_response(json!({"oldTodos": old, "newTodos": self}))
    }
}

impl Todo {
    fn parse(input: Input<'_>) -> Result<Self, String> {
        let status = match input.optional_text("status")?.as_deref() {
            None | Some("pending") => Status::Pending,
            Some("in_progress") => Status::InProgress,
            Some("completed") => Status::Completed,
            Some(other) => {
                return Err(invalid_value(
                    "status",
                    "pending, in_progress or completed",
                    &other.into(),
                ));
            }
        };
        let active_form = input.optional_text("activeForm")?;
        Ok(Self { content: input.nonempty_text("content")?, status, active_form })
    }
}

impl fmt::Display for TodoList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, todo) in self.0.iter().enumerate() {
            let mark = match todo.status {
                Status::Pending => ' ',
                Status::InProgress => '>',
                Status::Completed => 'x',
            };
            write!(f, "{}[{mark}] {}", if index == 0 { "" } else { "\n" }, todo.content)?;
        }
        Ok(())
    }
}
