//! The one error type that reaches clients.

use std::fmt;
use std::ops::Deref;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use serde::{Deserialize, Serialize};

use crate::SqlState;

/// A result whose failure can be sent to a client.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Builds an [`Error`] from a [`SqlState`] variant and a format string.
#[macro_export]
macro_rules! error {
    ($state:ident, $($message:tt)+) => {
        $crate::Error::new($crate::SqlState::$state, format!($($message)+))
    };
}

/// Returns early with an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($arguments:tt)+) => {
        return Err($crate::error!($($arguments)+).into())
    };
}

/// A failure as PostgreSQL reports it. Boxed, since results travel through per-row code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error(Box<Report>);

/// The fields of an [`Error`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// The class of failure, which drivers turn into exception types.
    pub state: SqlState,
    /// What failed: lower case, with no full stop.
    pub message: String,
    /// Further facts, in whole sentences.
    pub detail: Option<String>,
    /// What to do about it, in whole sentences.
    pub hint: Option<String>,
    /// The byte offset of the cause in the text that the client sent.
    pub position: Option<usize>,
}

impl Error {
    /// An error with a message alone.
    pub fn new(state: SqlState, message: impl Into<String>) -> Self {
        Self(Box::new(Report {
            state,
            message: message.into(),
            detail: None,
            hint: None,
            position: None,
        }))
    }

    /// Refuses a feature by name.
    pub fn unsupported(feature: impl fmt::Display) -> Self {
        error!(FeatureNotSupported, "{feature} is not supported")
    }

    /// Reports a bug in Lakegate.
    pub fn internal(cause: impl fmt::Display) -> Self {
        error!(InternalError, "internal error: {cause}")
    }

    /// Adds further facts.
    pub fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    /// Adds advice.
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Says what was being done, ahead of the message.
    pub fn context(mut self, action: impl fmt::Display) -> Self {
        self.0.message = format!("{action}: {}", self.0.message);
        self
    }

    /// Points at a byte of the query, unless a more exact place is already known.
    pub fn at(mut self, position: usize) -> Self {
        self.0.position.get_or_insert(position);
        self
    }

    /// Drops a position that refers to text which the client did not send.
    pub fn without_position(mut self) -> Self {
        self.0.position = None;
        self
    }
}

impl Deref for Error {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (SQLSTATE {})", self.message, self.state.code())
    }
}

impl std::error::Error for Error {}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let outermost: &(dyn std::error::Error + 'static) = &error;
        let mut causes = std::iter::successors(Some(outermost), |cause| cause.source());
        if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Self>()) {
            return ours.clone();
        }
        match error.find_root() {
            DataFusionError::ResourcesExhausted(cause) => {
                error!(OutOfMemory, "out of memory").with_detail(cause)
            }
            DataFusionError::NotImplemented(feature) => {
                Self::unsupported("this form of query").with_detail(feature)
            }
            DataFusionError::IoError(cause) => error!(IoError, "{cause}"),
            DataFusionError::ArrowError(cause, _) => match cause.as_ref() {
                ArrowError::DivideByZero => error!(DivisionByZero, "division by zero"),
                ArrowError::ArithmeticOverflow(cause) => {
                    error!(NumericValueOutOfRange, "value out of range").with_detail(cause)
                }
                ArrowError::IoError(_, cause) => error!(IoError, "{cause}"),
                other => Self::internal(other),
            },
            other => Self::internal(other.strip_backtrace()),
        }
    }
}
