//! Type maps against a list of every primitive.
