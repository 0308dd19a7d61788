//! Both queues against a model that searches a list from the front.

use proptest::prelude::*;

use super::*;

type Fields = (u64, Option<Peer>, Option<Tag>);

#[derive(Clone, Debug)]
enum Action {
    Receive(Fields),
    Arrive(Fields),
    Probe(Fields),
    Cancel(prop::sample::Index),
}

fn fits(receive: Fields, message: Fields) -> bool {
    receive.0 == message.0
        && (receive.1.is_none() || receive.1 == message.1)
        && (receive.2.is_none() || receive.2 == message.2)
}

fn pattern((context, source, tag): Fields) -> Pattern {
    Pattern::new(context, source, tag)
}

fn action() -> impl Strategy<Value = Action> {
    let wild = || (0..2_u64, prop::option::weighted(0.7, 0..3_u32), prop::option::of(0..4_u32));
    let exact = (0..2_u64, (0..3_u32).prop_map(Some), (0..4_u32).prop_map(Some));
    prop_oneof![
        4 => wild().prop_map(Action::Receive),
        4 => exact.prop_map(Action::Arrive),
        1 => wild().prop_map(Action::Probe),
        1 => any::<prop::sample::Index>().prop_map(Action::Cancel),
    ]
}

proptest! {
    #[test]
    fn matches_as_a_linear_search_does(actions in prop::collection::vec(action(), 0..1000)) {
        let (mut posted, mut unexpected) = (Posted::default(), Unexpected::default());
        let mut receives: Vec<(Fields, usize, Ticket)> = Vec::new();
        let mut messages: Vec<(Fields, usize)> = Vec::new();
        for (name, action) in actions.into_iter().enumerate() {
            match action {
                Action::Receive(receive) => {
                    let expected = messages.iter().position(|message| fits(receive, message.0));
                    let found = unexpected.find(pattern(receive)).map(|at| unexpected.remove(at).1);
                    prop_assert_eq!(found, expected.map(|at| messages.remove(at).1));
                    if found.is_none() {
                        receives.push((receive, name, posted.push(pattern(receive), name)));
                    }
                }
                Action::Arrive(message) => {
                    let expected = receives.iter().position(|receive| fits(receive.0, message));
                    let found = posted.take(pattern(message));
                    prop_assert_eq!(found, expected.map(|at| receives.remove(at).1));
                    if found.is_none() {
                        unexpected.push(pattern(message), name);
                        messages.push((message, name));
                    }
                }
                Action::Probe(probe) => {
                    let found: Vec<_> = unexpected.find_all(pattern(probe)).collect();
                    let expected = messages.iter().filter(|message| fits(probe, message.0));
                    let found = found.into_iter().map(|at| *unexpected.get(at).1);
                    prop_assert!(found.eq(expected.map(|message| message.1)));
                }
                Action::Cancel(_) if receives.is_empty() => {}
                Action::Cancel(which) => {
                    let (_, name, ticket) = receives.remove(which.index(receives.len()));
                    prop_assert_eq!(posted.remove(ticket), name);
                }
            }
        }
        prop_assert_eq!(unexpected.count(), messages.len());
    }
}

#[test]
fn a_receive_that_never_matches_does_not_make_the_queue_grow() {
    let mut posted = Posted::default();
    let ticket = posted.push(Pattern::new(0, None, None), u32::MAX);
    for tag in 0..100_000 {
        let envelope = Pattern::new(1, Some(0), Some(tag));
        posted.push(envelope, tag);
        assert_eq!(posted.take(envelope), Some(tag));
    }
    assert!(posted.queue.capacity() <= 64);
    assert_eq!(posted.remove(ticket), u32::MAX);
}

#[test]
fn each_message_is_looked_at_a_few_times_however_many_are_sought_by_name() {
    const COUNT: u64 = 1000;
    let (mut queue, looks) = (Unexpected::default(), std::cell::Cell::new(0));
    let name_of = |&name: &u64| {
        looks.set(looks.get() + 1);
        Some(name)
    };
    let envelope = Pattern::of_message(4, 1, 0);
    (0..COUNT).for_each(|name| queue.push(envelope, name));
    for other in [Pattern::of_message(4, 2, 0), Pattern::of_message(4, 1, 1)] {
        assert_eq!(queue.find_named(other, 0, name_of), None);
    }
    queue.push(envelope, COUNT);
    for name in (0..=COUNT).rev() {
        let position = queue.find_named(envelope, name, name_of).unwrap();
        assert_eq!(queue.remove(position).1, name);
        assert_eq!(queue.find_named(envelope, name, name_of), None);
    }
    assert!(looks.get() <= 3 * COUNT && queue.names.is_empty(), "{looks:?}");
}
