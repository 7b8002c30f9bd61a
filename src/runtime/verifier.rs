//! Checks passwords. Costly hashes are computed on one thread of low priority, once per password.
//!
//! Source addresses take turns, and so do the users of one source, so whoever guesses passwords
//! waits behind their own guesses only.

use std::collections::VecDeque;
use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use crate::auth::{Credentials, PasswordHash, VerifiedPasswords};

/// Different passwords waiting for one user from one source. More are refused unchecked.
const GUESSES: usize = 16;
const SOURCES: usize = 4096;

type Answer = Box<dyn FnOnce(bool) + Send>;

struct Attempt {
    hash: PasswordHash,
    password: Vec<u8>,
    answers: Vec<Answer>,
}

/// Lines that are served in turn.
type Lines<K, V> = VecDeque<(K, VecDeque<V>)>;

#[derive(Default)]
struct State {
    verified: VerifiedPasswords,
    waiting: Lines<IpAddr, (String, VecDeque<Attempt>)>,
}

#[derive(Default)]
pub struct Verifier {
    state: Mutex<State>,
    has_work: Condvar,
}

fn line<K: PartialEq, V>(lines: &mut Lines<K, V>, key: K) -> &mut VecDeque<V> {
    let position = lines.iter().position(|(other, _)| *other == key).unwrap_or_else(|| {
        lines.push_back((key, VecDeque::new()));
        lines.len() - 1
    });
    &mut lines[position].1
}

fn serve<K, V, T>(
    lines: &mut Lines<K, V>,
    take: impl FnOnce(&mut VecDeque<V>) -> Option<T>,
) -> Option<T> {
    let (key, mut line) = lines.pop_front()?;
    let taken = take(&mut line);
    lines.extend((!line.is_empty()).then_some((key, line)));
    taken
}

impl Verifier {
    pub fn start() -> io::Result<Arc<Self>> {
        let verifier = Arc::new(Self::default());
        let shared = Arc::clone(&verifier);
        std::thread::Builder::new().name("passwords".into()).spawn(move || shared.work())?;
        Ok(verifier)
    }

    /// Returns the verdict if that is cheap. Otherwise it goes to `later`, on another thread.
    pub fn verify(
        &self,
        source: IpAddr,
        credentials: Credentials,
        hash: PasswordHash,
        later: impl FnOnce(bool) + Send + 'static,
    ) -> Option<bool> {
        let Credentials { user, password } = credentials;
        if !hash.is_costly() {
            return Some(hash.verify(&password));
        }
        let mut state = self.lock();
        if state.verified.contains(&hash, &password) {
            return Some(true);
        } else if state.waiting.len() >= SOURCES {
            return Some(false);
        }
        let attempts = line(line(&mut state.waiting, source), user);
        match attempts
            .iter()
            .position(|attempt| attempt.hash == hash && attempt.password == password)
        {
            Some(same) => attempts[same].answers.push(Box::new(later)),
            None if attempts.len() >= GUESSES => return Some(false),
            None => attempts.push_back(Attempt { hash, password, answers: vec![Box::new(later)] }),
        }
        self.has_work.notify_one();
        None
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic ends the process")
    }

    fn work(&self) {
        // On Linux this applies to the calling thread alone. Lowering a priority cannot fail.
        let _ = rustix::process::nice(10);
        loop {
            let mut state = self
                .has_work
                .wait_while(self.lock(), |state| state.waiting.is_empty())
                .expect("a panic ends the process");
            let Some(attempt) =
                serve(&mut state.waiting, |users| serve(users, VecDeque::pop_front))
            else {
                continue;
            };
            let is_known = state.verified.contains(&attempt.hash, &attempt.password);
            drop(state);
            let is_right = is_known || attempt.hash.verify(&attempt.password);
            if is_right {
                self.lock().verified.insert(&attempt.hash, &attempt.password);
            }
            attempt.answers.into_iter().for_each(|answer| answer(is_right));
        }
    }
}
