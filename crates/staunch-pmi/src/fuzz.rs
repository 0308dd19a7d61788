//! A fuzz target: a client and a server converse, while the input changes their lines.

use std::cell::RefCell;
use std::time::Duration;

use staunch_tamper::Input;

use crate::socket::Socket;
use crate::{Action, Client, Error, LineBuffer, OnDeath, Server};

struct Launcher<'a> {
    input: Input<'a>,
    server: Server,
    /// Whose requests these are.
    rank: u32,
    requests: LineBuffer,
    replies: Vec<u8>,
}

impl Launcher<'_> {
    fn carry(&mut self, line: &[u8]) -> Vec<u8> {
        let mut bytes = line.to_vec();
        match self.input.byte() {
            0..208 => {}
            208..224 => self.swap_word(&mut bytes),
            224..248 => self.input.tamper(&mut bytes),
            _ => bytes = [self.input.run(), b"\n"].concat(),
        }
        bytes
    }

    fn swap_word(&mut self, bytes: &mut Vec<u8>) {
        let mut words = Vec::from_iter(bytes.split_inclusive(|byte| b" =\n".contains(byte)));
        let (at, number) = (self.input.below(words.len()), self.input.number().to_string());
        let word =
            self.input.pick(&[&*number, "-1", "true", "false", "", "+", "é", "abort", "init"]);
        let word = [word.as_bytes(), &words[at][words[at].len() - 1..]].concat();
        words[at] = &word;
        *bytes = words.concat();
    }

    fn serve(&mut self) -> Result<(), Error> {
        while let Some(line) = self.requests.next_line()? {
            let reply = match self.server.handle(self.rank, &line)? {
                Action::Reply(reply) => reply,
                Action::ReplyToAll(reply) => reply.into(),
                Action::Call(question) => self.server.answer(self.rank, question),
                _ => continue,
            };
            let reply = self.carry(reply.as_bytes());
            self.replies.extend(reply);
        }
        Ok(())
    }
}

impl Socket for &RefCell<Launcher<'_>> {
    fn send(&self, line: &[u8]) -> Result<(), Error> {
        let launcher = &mut *self.borrow_mut();
        let request = launcher.carry(line);
        launcher.requests.extend(&request);
        launcher.serve()
    }

    fn receive(&self, into: &mut [u8], _: Option<Duration>) -> Result<usize, Error> {
        let replies = &mut self.borrow_mut().replies;
        let len = replies.len().min(into.len());
        into[..len].copy_from_slice(replies.drain(..len).as_slice());
        Ok(len)
    }
}

/// Plays one input.
pub fn run(bytes: &[u8]) {
    let mut input = Input(bytes);
    let founders = input.pick(&[1, 1, 2]);
    let mut server = Server::new(7, 0..founders);
    server.add(0);
    let (requests, replies) = (LineBuffer::default(), Vec::new());
    let launcher = RefCell::new(Launcher { input, server, rank: 0, requests, replies });
    while !launcher.borrow().input.is_spent() {
        let rank = launcher.borrow_mut().input.below(4) as u32;
        _ = converse(&launcher, rank).map_err(|error| error.to_string());
        let launcher = &mut *launcher.borrow_mut();
        launcher.server.release(founders..founders + 1);
        if launcher.input.flag() {
            launcher.server.forget(rank);
            _ = launcher.server.handle(rank, "cmd=finalize");
        }
        (launcher.requests, launcher.replies) = Default::default();
    }
}

fn converse(launcher: &RefCell<Launcher<'_>>, rank: u32) -> Result<(), Error> {
    launcher.borrow_mut().rank = rank;
    let client = Client::over(launcher, rank, 3)?;
    while !launcher.borrow().input.is_spent() {
        let [request, key, len] = launcher.borrow_mut().input.array();
        let (key, value) = (format!("k{}", key % 4), "v".repeat(1 + usize::from(len) * 12));
        match request % 11 {
            0 => client.put_long(&key, &value)?,
            1 => _ = client.get_long(&key)?,
            2 => _ = client.call(value.as_bytes())?,
            3 => client.barrier()?,
            4 => _ = client.app_number()?,
            5 => _ = client.universe_size()?,
            6 => client.announce(OnDeath::Continue)?,
            7 => client.abort(len.into())?,
            8 => client.report_death(len.into())?,
            9 => _ = client.put(&key, &value),
            _ => return client.finalize(),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn random_inputs_do_no_harm() {
        staunch_tamper::try_random_inputs(2000, run);
    }

    /// A launcher that gives the same reply to everything after the greetings.
    struct Parrot(RefCell<Vec<&'static str>>, String);

    impl Socket for Parrot {
        fn send(&self, _: &[u8]) -> Result<(), Error> {
            Ok(())
        }

        fn receive(&self, mut into: &mut [u8], _: Option<Duration>) -> Result<usize, Error> {
            let reply = format!("cmd={}\n", self.0.borrow_mut().pop().unwrap_or(&self.1));
            std::io::Write::write_all(&mut into, reply.as_bytes()).expect("there is room");
            Ok(reply.len())
        }
    }

    fn parrot(reply: String) -> Client<Parrot> {
        let maxes = "maxes keylen_max=64 vallen_max=1024";
        let greetings = vec!["my_kvsname kvsname=a", maxes, "response_to_init"];
        Client::over(Parrot(greetings.into(), reply), 0, 1).unwrap()
    }

    #[test]
    fn an_answer_without_end_is_an_error() {
        for len in [0, 1] {
            let client = parrot(format!("staunch_answer more=true data={}", "00".repeat(len)));
            assert!(client.call(b"?").unwrap_err().to_string().contains("has no end"));
        }
    }

    #[test]
    fn a_value_without_end_is_an_error() {
        let client = parrot("get_result value=+".into());
        assert!(client.get_long("k").unwrap_err().to_string().contains("has no end"));
    }
}
