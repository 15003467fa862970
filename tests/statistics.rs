//! The formulas against known values, and their promises in seeded simulations.

// The simulations print the figures that `docs/statistics.md` quotes.
#![allow(clippy::print_stdout)]

use fastrand::Rng;
use nano_run::report::stats::{Pair, PairedTest, Score, interval};

fn score(passes: u32, samples: u32) -> Score {
    Score::new(passes, samples).unwrap()
}

/// `count` tasks of each score.
fn suite(groups: &[(usize, u32, u32)]) -> Vec<Score> {
    groups.iter().flat_map(|&(count, passes, of)| vec![score(passes, of); count]).collect()
}

fn draw(rng: &mut Rng, chance: f64, repeats: u32) -> Score {
    score((0..repeats).map(|_| u32::from(rng.f64() < chance)).sum(), repeats)
}

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "{found} is not {expected}");
}

/// The values are those of scipy's `binomtest(passes, tasks).proportion_ci(method="exact")`.
#[test]
fn without_repeats_the_interval_is_clopper_pearson() {
    for (passes, tasks, low, high) in [
        (0, 1, 0.000000, 0.975000),
        (1, 1, 0.025000, 1.000000),
        (0, 30, 0.000000, 0.115703),
        (30, 30, 0.884297, 1.000000),
        (7, 10, 0.347547, 0.933260),
        (81, 263, 0.252737, 0.367622),
        (4999, 5000, 0.998886, 0.999995),
    ] {
        let by_task = suite(&[(passes as usize, 1, 1), ((tasks - passes) as usize, 0, 1)]);
        for scores in [by_task, vec![score(passes, tasks)]] {
            let found = interval(&scores).unwrap();
            assert_near(found.low, low, 1e-6);
            assert_near(found.high, high, 1e-6);
        }
    }
}

#[test]
fn repeats_that_always_agree_do_not_narrow_the_interval() {
    let with_repeats = |n| interval(&suite(&[(20, n, n), (10, 0, n)])).unwrap();
    assert_eq!(with_repeats(1), with_repeats(50));
}

#[test]
fn one_more_pass_never_lowers_the_interval() {
    for tasks in [2, 5, 30] {
        let after = |passes: u32| {
            let scores = (0..tasks).map(|task| score(passes.saturating_sub(task * 3).min(3), 3));
            interval(&Vec::from_iter(scores)).unwrap()
        };
        for passes in 0..tasks * 3 {
            let fewer = after(passes);
            let more = after(passes + 1);
            assert!(fewer.low <= more.low && fewer.high <= more.high, "{passes} in {tasks} tasks");
        }
    }
}

#[test]
fn the_interval_holds_the_true_rate_at_least_95_times_in_100() {
    // Each is a population of tasks, from which a suite draws. The second traps an interval that
    // trusts the spread it sees: a suite often has none of the rare task that always fails.
    let rare_failure = [[0.99; 19].as_slice(), &[0.0]].concat();
    let populations: [&[f64]; 4] =
        [&[0.95, 0.95, 0.6, 0.6, 0.1], &rare_failure, &[0.5], &[0.0, 1.0]];
    let mut rng = Rng::with_seed(1);
    for chances in populations {
        let truth = chances.iter().sum::<f64>() / chances.len() as f64;
        for (tasks, repeats) in [(3, 10), (30, 3)] {
            let covers = |_: &u32| {
                let mut task = |_| {
                    let chance = *rng.choice(chances).unwrap();
                    draw(&mut rng, chance, repeats)
                };
                let found = interval(&Vec::from_iter((0..tasks).map(&mut task))).unwrap();
                (found.low..=found.high).contains(&truth)
            };
            let covered = (0..1000).filter(covers).count();
            assert!(covered >= 950, "{covered} of 1000 for {chances:?}, {tasks} x {repeats}");
        }
    }
}

#[test]
fn pass_at_k_and_pass_hat_k_are_unbiased() {
    let samples = 6;
    let chance = 0.3_f64;
    let ways = [1.0, 6.0, 15.0, 20.0, 15.0, 6.0, 1.0];
    for k in 1..=samples {
        let expected = |estimate: fn(Score, u32) -> Option<f64>| {
            let term = |passes: u32| {
                let odds =
                    chance.powf(passes.into()) * (1.0 - chance).powf((samples - passes).into());
                ways[passes as usize] * odds * estimate(score(passes, samples), k).unwrap()
            };
            (0..=samples).map(term).sum::<f64>()
        };
        assert_near(expected(Score::pass_at), 1.0 - (1.0 - chance).powf(k.into()), 1e-12);
        assert_near(expected(Score::pass_all), chance.powf(k.into()), 1e-12);
    }
    assert_eq!(score(2, 2).pass_at(3), None);
}

fn test_of(base: &[Score], new: &[Score]) -> PairedTest {
    let pairs = base.iter().zip(new).map(|(&base, &new)| Pair { base, new });
    PairedTest::of(&Vec::from_iter(pairs)).unwrap()
}

#[test]
fn without_repeats_the_test_is_mcnemars() {
    // 8 tasks got worse and 2 better: 2 heads or fewer in 10 tosses.
    let base = suite(&[(8, 1, 1), (2, 0, 1), (20, 1, 1)]);
    let new = suite(&[(8, 0, 1), (2, 1, 1), (20, 1, 1)]);
    assert_near(test_of(&base, &new).p_value, 56.0 / 1024.0, 1e-12);
}

#[test]
fn for_one_task_the_test_is_fishers() {
    // Fisher's "lady tasting tea" example.
    assert_near(test_of(&[score(4, 4)], &[score(0, 4)]).p_value, 1.0 / 70.0, 1e-12);
    assert_near(test_of(&[score(3, 4)], &[score(1, 4)]).p_value, 17.0 / 70.0, 1e-12);
}

#[test]
fn four_tasks_cannot_show_a_drop_and_five_can() {
    let collapse = |tasks| test_of(&suite(&[(tasks, 1, 1)]), &suite(&[(tasks, 0, 1)]));
    assert!(!collapse(4).significant_drop && collapse(4).detectable_drop.is_none());
    assert!(collapse(5).significant_drop && collapse(5).detectable_drop.is_some());
}

/// 30 tasks: 12 that pass at 95%, 12 at 60% and 6 at 10%.
fn mixed_suite() -> Vec<f64> {
    [[0.95; 12].as_slice(), &[0.6; 12], &[0.1; 6]].concat()
}

/// 2,000 comparisons in which the new agent keeps the share `kept` of its passes.
fn simulate(chances: &[f64], repeats: u32, kept: f64) -> Vec<PairedTest> {
    let mut rng = Rng::with_seed(2);
    let mut run =
        |kept: f64| Vec::from_iter(chances.iter().map(|p| draw(&mut rng, p * kept, repeats)));
    (0..2000).map(|_| test_of(&run(1.0), &run(kept))).collect()
}

fn share(tests: &[PairedTest], holds: impl Fn(&PairedTest) -> bool) -> f64 {
    tests.iter().filter(|test| holds(test)).count() as f64 / tests.len() as f64
}

#[test]
fn an_unchanged_agent_trips_the_gate_at_most_5_times_in_100() {
    let tests = simulate(&mixed_suite(), 3, 1.0);
    let fired = share(&tests, |test| test.significant_drop);
    let fell = share(&tests, |test| test.new_pass_rate < test.base_pass_rate - 1e-9);
    println!("no drop: the gate fires on {fired:.3}, and the rate fell in {fell:.3}");
    assert!(fired <= 0.05, "{fired}");
    assert_near(fell, 0.46, 0.03);
}

#[test]
fn a_real_drop_of_20_points_is_found_9_times_in_10() {
    let fired = share(&simulate(&mixed_suite(), 3, 0.44 / 0.64), |test| test.significant_drop);
    println!("a drop of 20 points: the gate fires on {fired:.3}");
    assert!(fired >= 0.9, "{fired}");
}

#[test]
fn the_detectable_drop_is_found_about_four_times_in_five() {
    for (chances, repeats) in [(mixed_suite(), 3), (mixed_suite(), 1), (vec![1.0; 30], 1)] {
        let unchanged = simulate(&chances, repeats, 1.0);
        let mut claims = Vec::from_iter(unchanged.iter().filter_map(|test| test.detectable_drop));
        claims.sort_by(f64::total_cmp);
        let claim = claims[claims.len() / 2];
        let rate = chances.iter().sum::<f64>() / chances.len() as f64;
        let dropped = simulate(&chances, repeats, 1.0 - claim / rate);
        let power = share(&dropped, |test| test.significant_drop);
        println!(
            "rate {rate:.2}, --repeat {repeats}, drop {claim:.3}: the gate fires on {power:.3}"
        );
        assert!((0.77..0.92).contains(&power), "{power} for a drop of {claim}");
    }
}
