//! How ready an object is, and why.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
    Ready,
    /// Every pod is available, and a new template waits for someone to let it out.
    Staged,
    /// On its way, and nothing suggests a fault.
    Progressing,
    /// Short of what it should be, but it may yet recover.
    Unready,
    Missing,
    /// Waiting is of no use.
    Failed,
}

impl State {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ready => "Ready",
            Self::Staged | Self::Progressing => "Progressing",
            Self::Unready => "NotReady",
            Self::Missing => "Missing",
            Self::Failed => "Failed",
        }
    }

    pub(crate) fn because(self, message: impl Into<String>) -> Verdict {
        Verdict {
            state: self,
            message: message.into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub(crate) state: State,
    pub(crate) message: String,
}

pub(super) fn unobserved() -> Verdict {
    State::Progressing.because("its controller has not seen the latest change yet")
}

/// The reason and message of a condition or a container's state, as far as it has them.
pub(super) fn explain(reason: &Option<String>, message: &Option<String>) -> String {
    let parts = [reason, message]
        .into_iter()
        .flatten()
        .map(|part| part.trim())
        .filter(|part| !part.is_empty());
    parts.collect::<Vec<&str>>().join(": ")
}
