//! The command-line flags that choose the model which judges.

use serde::Serialize;
use serde_json::{Value, json};

use super::endpoint::variable;
use super::options::{Options, serialize_text};
use super::price::Price;
use super::protocol::Protocol;

/// The flags that choose the model for `judge` graders.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[serde(rename_all = "kebab-case")]
#[group(id = "judge-options")]
pub struct JudgeOptions {
    /// The model for `judge` graders; except in `check`, NANO_JUDGE_MODEL can name it too
    #[arg(long, value_name = "[PROVIDER/]ID", help_heading = "Judge")]
    judge_model: Option<String>,

    /// The URL of the judge's API
    #[arg(long, value_name = "URL", help_heading = "Judge")]
    judge_api_base: Option<String>,

    /// The judge's price, written as for --price
    #[arg(long, value_name = "IN,OUT[,READ[,WRITE]]", help_heading = "Judge")]
    #[serde(serialize_with = "serialize_text")]
    judge_price: Option<Price>,
}

impl JudgeOptions {
    /// The model that was named. An empty name counts as none.
    pub fn named_model(&self) -> Option<&str> {
        self.judge_model.as_deref().map(str::trim).filter(|name| !name.is_empty())
    }

    pub fn has_api_base(&self) -> bool {
        self.judge_api_base.is_some()
    }

    /// These options, with the model of `NANO_JUDGE_MODEL` if they name none.
    pub fn or_from_env(&self) -> Self {
        let named = self.named_model().map(str::to_owned);
        Self { judge_model: named.or_else(|| variable("NANO_JUDGE_MODEL")), ..self.clone() }
    }

    /// The options of the judge's client. With no model named, it is the agent's model.
    pub fn client_options(&self, agent: &Options) -> Options {
        let protocol = |options: &Options| Protocol::of_model(options.model_name()).0;
        let mut options = match self.named_model() {
            None => agent.clone(),
            Some(name) => {
                let mut options = Options::for_model(name);
                options.prices.clone_from(&agent.prices);
                options.retry_time = agent.retry_time;
                options.idle_timeout = agent.idle_timeout;
                if protocol(&options) == protocol(agent) {
                    options.api_base.clone_from(&agent.api_base);
                }
                options
            }
        };
        options.api_base = self.judge_api_base.clone().or(options.api_base);
        options.price = self.judge_price.or(options.price);
        // Each question is asked once, so writing it to the cache would only cost more.
        options.no_prompt_cache = true;
        options
    }

    /// What the settings hash covers, or `None` if these options change no verdict. It has no port,
    /// since a local server often gets a new one each time that it starts.
    pub fn identity(&self) -> Option<Value> {
        let url = self.judge_api_base.as_deref().and_then(|url| reqwest::Url::parse(url).ok());
        let place = url.as_ref().map(|url| (url.host_str(), url.path()));
        (self.named_model().is_some() || place.is_some())
            .then(|| json!([self.named_model(), place]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_judge_takes_the_agents_url_only_if_they_have_one_provider() {
        let judge = JudgeOptions { judge_model: Some("claude-a".into()), ..Default::default() };
        for (model, is_shared) in [("claude-b", true), ("gpt-b", false), ("gemini/b", false)] {
            let mut agent = Options::for_model(model);
            agent.api_base = Some("http://127.0.0.1:1".into());
            assert_eq!(judge.client_options(&agent).api_base.is_some(), is_shared, "{model}");
        }
    }
}
