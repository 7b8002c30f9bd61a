use super::*;
use crate::options::tests::scenarios;
use crate::run::Rates;

fn measured(delivered: f64, lost: u64) -> Outcome {
    let per_second = Rates { delivered, ..Default::default() };
    let faults = Faults { lost, ..Default::default() };
    Outcome::Measured(Box::new(Measurement { per_second, faults, ..Default::default() }))
}

fn report(label: &str, outcomes: Vec<Outcome>) -> Report {
    let broker = |_| Contender { label: label.into(), address: label.into(), product: "x".into() };
    let brokers = outcomes.iter().map(broker).collect();
    let scenario = scenarios("-p small").unwrap().remove(0);
    Report { brokers, series: vec![Series { scenario, outcomes }] }
}

#[test]
fn brokers_are_compared_with_the_last_and_a_faulty_run_gets_no_figure() {
    let unsupported = Outcome::Unsupported("no".into());
    let outcomes = vec![measured(3000.0, 0), measured(9000.0, 1), unsupported, measured(1200.0, 0)];
    let (_, rows) = tables::comparison(&report("a", outcomes));
    assert_eq!(rows, [["small", "msg/s", "(2.5×) 3,000", "failed", "not supported", "1,200"]]);
}

#[test]
fn only_a_missing_feature_beside_clean_runs_passes() {
    let unsupported = || Outcome::Unsupported("no".into());
    assert!(report("a", vec![measured(1.0, 0), unsupported()]).passed());
    assert!(!report("a", vec![unsupported()]).passed());
    assert!(!report("a", vec![measured(1.0, 0), measured(1.0, 1)]).passed());
    assert!(!report("a", vec![measured(1.0, 0), Outcome::Failed("no".into())]).passed());
}

#[test]
fn repeated_runs_give_their_median_unless_one_went_wrong() {
    let workload = scenarios("-p small").unwrap().remove(0).workload;
    let rate = |runs| representative(&workload, runs).measurement().unwrap().per_second.delivered;
    assert_eq!(rate(vec![measured(2.0, 0), measured(9.0, 0), measured(1.0, 0)]), 2.0);
    assert_eq!(rate(vec![measured(2.0, 0), measured(1.0, 0), measured(9.0, 1)]), 9.0);
}

#[test]
fn labels_and_reasons_stay_text() {
    let report = report("<b>&", vec![measured(1.0, 0), Outcome::Failed("<b>&".into())]);
    for markup in [html::page(&report), chart::chart(&report)] {
        assert!(markup.contains("&lt;b&gt;&amp;") && !markup.contains("<b>"));
    }
}
