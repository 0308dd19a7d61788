//! The shapes that a Linux TCP connection's counts take, sampled ten times a second.

use super::*;

const STEP: Duration = Duration::from_millis(100);

/// What a connection does in one step.
#[derive(Clone, Copy)]
struct Shape {
    bytes: u64,
    busy_millis: u64,
    is_saturated: bool,
    round_trip_micros: u64,
    repeats_in_thousand: u64,
}

const BULK: Shape = Shape {
    bytes: 12_000_000,
    busy_millis: 100,
    is_saturated: true,
    round_trip_micros: 900,
    repeats_in_thousand: 0,
};
const THROTTLED: Shape = Shape { bytes: 1_200_000, round_trip_micros: 20_000, ..BULK };
const CHATTER: Shape =
    Shape { bytes: 200_000, busy_millis: 60, is_saturated: false, round_trip_micros: 50, ..BULK };
/// Something is always unacknowledged, because the peer answers only after it has computed.
const DELAYED_ACKS: Shape =
    Shape { bytes: 3_000, busy_millis: 100, round_trip_micros: 43_000, ..CHATTER };
const FULL_WINDOW: Shape = Shape { bytes: 300_000, busy_millis: 4, ..DELAYED_ACKS };
const SILENCE: Shape = Shape { bytes: 0, ..BULK };

#[derive(Default)]
struct Path {
    gauge: Gauge,
    now: Duration,
    health: Health,
    symptom: Option<Symptom>,
}

impl Path {
    fn after(shape: Shape) -> Self {
        let mut path = Self::default();
        assert_eq!(path.run(&[shape], 20), []);
        path
    }

    /// Goes round `shapes`, and gives each change of verdict.
    fn run(&mut self, shapes: &[Shape], steps: usize) -> Vec<Option<Symptom>> {
        let mut changes = Vec::new();
        for shape in shapes.iter().cycle().take(steps) {
            let (health, packets) = (&mut self.health, shape.bytes / 1448);
            health.delivered += shape.bytes;
            health.busy += Duration::from_millis(shape.busy_millis);
            health.is_saturated = shape.is_saturated;
            health.round_trip = Duration::from_micros(shape.round_trip_micros);
            health.packets += packets;
            health.repeats += packets * shape.repeats_in_thousand / 1000;
            self.now += STEP;
            let symptom = self.gauge.sample(self.now, *health);
            changes.extend(Some(symptom).filter(|&it| it != self.symptom));
            self.symptom = symptom;
        }
        changes
    }
}

#[test]
fn each_symptom_is_reported_once_and_then_repaired() {
    let faults = [
        (BULK, Shape { repeats_in_thousand: 80, ..THROTTLED }, Symptom::Rate),
        (CHATTER, Shape { round_trip_micros: 100_000, ..DELAYED_ACKS }, Symptom::RoundTrip),
        (CHATTER, Shape { repeats_in_thousand: 50, ..CHATTER }, Symptom::Retransmissions),
        (BULK, Shape { repeats_in_thousand: 50, bytes: 200_000, ..BULK }, Symptom::Retransmissions),
    ];
    for (well, ill, symptom) in faults {
        let mut path = Path::after(well);
        for _ in 0..2 {
            assert_eq!(path.run(&[ill], 30), [Some(symptom)]);
            assert_eq!(path.run(&[ill], 1000), []);
            assert_eq!(path.run(&[well], 20), [None]);
        }
    }
}

#[test]
fn what_the_hosts_do_is_not_blamed_on_the_path() {
    let stalled = Shape { bytes: 500_000, ..BULK };
    let cases: [&[Shape]; 7] = [
        &[DELAYED_ACKS],
        &[FULL_WINDOW],
        &[CHATTER],
        &[SILENCE],
        &[Shape { round_trip_micros: 150_000, ..BULK }],
        // A crowded CPU.
        &[stalled, stalled, stalled, stalled, stalled, stalled, BULK],
        &[stalled, DELAYED_ACKS, DELAYED_ACKS],
    ];
    for (index, shapes) in cases.into_iter().enumerate() {
        let mut path = Path::after(BULK);
        assert_eq!(path.run(shapes, 1000), [], "case {index}");
        assert_eq!(path.run(&[THROTTLED], 20), [Some(Symptom::Rate)], "case {index}");
    }
}

#[test]
fn a_path_is_measured_against_itself() {
    let poor = Shape { round_trip_micros: 200_000, repeats_in_thousand: 40, ..THROTTLED };
    assert_eq!(Path::after(poor).run(&[poor, Shape { is_saturated: false, ..poor }], 1000), []);
}

#[test]
fn a_rate_between_the_thresholds_changes_nothing() {
    let middling = Shape { bytes: BULK.bytes / 4, ..BULK };
    let mut path = Path::after(BULK);
    assert_eq!(path.run(&[middling], 100), []);
    assert_eq!(path.run(&[THROTTLED], 20), [Some(Symptom::Rate)]);
    assert_eq!(path.run(&[middling], 100), []);
    assert_eq!(path.run(&[THROTTLED, BULK], 100), []);
}

#[test]
fn a_path_is_repaired_when_it_carries_much_more_with_ease() {
    let mut path = Path::after(BULK);
    assert_eq!(path.run(&[Shape { bytes: 100_000, ..BULK }], 20), [Some(Symptom::Rate)]);
    assert_eq!(path.run(&[DELAYED_ACKS], 100), []);
    assert_eq!(path.run(&[Shape { bytes: 1_000_000, ..CHATTER }], 20), [None]);
}

#[test]
fn a_new_connection_keeps_the_history_and_its_slow_start_is_no_fault() {
    let mut path = Path::after(BULK);
    for _ in 0..20 {
        path.health = Health::default();
        assert_eq!(path.run(&[THROTTLED, THROTTLED, THROTTLED, BULK], 4), []);
    }
    path.health = Health::default();
    assert_eq!(path.run(&[THROTTLED], 20), [Some(Symptom::Rate)]);
}
