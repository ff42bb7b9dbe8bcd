//! Parses a path.

use super::lexer::{Token, syntax_error, tokens};
use super::{LAST_LEVEL, Node, Path, Predicate, Step, like_regex};
use crate::values::json::Value;
use crate::{Error, Result};

/// Bounds the recursion of parsing, printing and evaluating.
const MAX_DEPTH: usize = 200;

const METHODS: [&str; 19] = [
    "abs",
    "bigint",
    "boolean",
    "ceiling",
    "date",
    "datetime",
    "decimal",
    "double",
    "floor",
    "integer",
    "keyvalue",
    "number",
    "size",
    "string",
    "time",
    "time_tz",
    "timestamp",
    "timestamp_tz",
    "type",
];

impl Path {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut tokens = tokens(text)?;
        if tokens.is_empty() {
            bail!(InvalidTextRepresentation, "invalid input syntax for type jsonpath: \"{text}\"");
        }
        tokens.reverse();
        let mut parser = Parser { tokens, depth: 0, in_filter: false, in_subscript: false };
        let strict = !parser.eat("lax") && parser.eat("strict");
        let root = parser.disjunction()?;
        if parser.tokens.is_empty() { Ok(Self { strict, root }) } else { Err(parser.error()) }
    }
}

struct Parser<'a> {
    /// The next token is the last.
    tokens: Vec<(Token, &'a str)>,
    depth: usize,
    in_filter: bool,
    in_subscript: bool,
}

fn node(predicate: Predicate) -> Node {
    Node::Predicate(Box::new(predicate))
}

impl Parser<'_> {
    fn disjunction(&mut self) -> Result<Node> {
        let depth = self.depth;
        self.descend()?;
        let mut left = self.conjunction()?;
        while self.eat("||") {
            self.descend()?;
            let right = self.conjunction()?;
            left = node(Predicate::Or(self.predicate(left)?, self.predicate(right)?));
        }
        self.depth = depth;
        Ok(left)
    }

    fn conjunction(&mut self) -> Result<Node> {
        let depth = self.depth;
        let mut left = self.comparison()?;
        while self.eat("&&") {
            self.descend()?;
            let right = self.comparison()?;
            left = node(Predicate::And(self.predicate(left)?, self.predicate(right)?));
        }
        self.depth = depth;
        Ok(left)
    }

    fn comparison(&mut self) -> Result<Node> {
        if self.eat("!") {
            let operand = self.chain()?;
            return Ok(node(Predicate::Not(self.predicate(operand)?)));
        }
        let left = self.arithmetic(0)?;
        Ok(node(if let Some(operator) = self.eat_any(&["==", "!=", "<", "<=", ">", ">="]) {
            Predicate::Compare(self.value(left)?, operator, self.expression()?)
        } else if self.eat("starts") {
            self.expect("with")?;
            let prefix = self.take(|token| match token {
                Token::String(text) => Some(Node::Literal(Value::String(text.clone().into()))),
                Token::Variable(name) => Some(Node::Variable(name.clone())),
                _ => None,
            })?;
            Predicate::StartsWith(self.value(left)?, prefix)
        } else if self.eat("like_regex") {
            let pattern = self.string()?;
            let given = if self.eat("flag") { self.string()? } else { String::new() };
            if let Some(flag) = given.chars().find(|&flag| !"ismxq".contains(flag)) {
                bail!(
                    SyntaxError,
                    "unrecognized flag character \"{flag}\" in LIKE_REGEX predicate"
                );
            }
            if given.contains('x') && !given.contains('q') {
                return Err(Error::unsupported("the XQuery \"x\" flag"));
            }
            like_regex("", &pattern, &given)?;
            let flags = "ismxq".chars().filter(|&flag| given.contains(flag)).collect();
            Predicate::LikeRegex { text: self.value(left)?, pattern, flags }
        } else {
            return Ok(left);
        }))
    }

    fn expression(&mut self) -> Result<Node> {
        let node = self.arithmetic(0)?;
        self.value(node)
    }

    fn arithmetic(&mut self, level: usize) -> Result<Node> {
        const LEVELS: [&[&str]; 2] = [&["+", "-"], &["*", "/", "%"]];
        let Some(operators) = LEVELS.get(level) else { return self.signed() };
        let depth = self.depth;
        let mut left = self.arithmetic(level + 1)?;
        while let Some(operator) = self.eat_operator(operators) {
            self.descend()?;
            let right = self.arithmetic(level + 1)?;
            left = Node::Arithmetic(self.value(left)?.into(), operator, self.value(right)?.into());
        }
        self.depth = depth;
        Ok(left)
    }

    fn signed(&mut self) -> Result<Node> {
        let Some(sign) = self.eat_operator(&["+", "-"]) else { return self.chain() };
        self.descend()?;
        let operand = self.signed()?;
        self.depth -= 1;
        Ok(match operand {
            Node::Literal(Value::Number(digits)) => Node::Literal(signed_number(sign, &digits)),
            other => Node::Sign(sign, self.value(other)?.into()),
        })
    }

    fn chain(&mut self) -> Result<Node> {
        let depth = self.depth;
        let (head, mut steps) = match self.primary()? {
            Node::Chain(head, steps) => (*head, steps),
            head => (head, Vec::new()),
        };
        self.depth += steps.len();
        while let Some(step) = self.step()? {
            self.descend()?;
            steps.push(step);
        }
        self.depth = depth;
        Ok(if steps.is_empty() { head } else { Node::Chain(head.into(), steps) })
    }

    fn primary(&mut self) -> Result<Node> {
        if self.eat("(") {
            let inner = self.disjunction()?;
            self.expect(")")?;
            if !self.eat("is") {
                return Ok(inner);
            }
            self.expect("unknown")?;
            return Ok(node(Predicate::IsUnknown(self.predicate(inner)?)));
        }
        if self.eat("exists") {
            self.expect("(")?;
            let inner = self.disjunction()?;
            self.expect(")")?;
            return Ok(node(Predicate::Exists(self.value(inner)?)));
        }
        match self.eat_any(&["$", "@", "last"]) {
            Some("$") => Ok(Node::Document),
            Some("@") if self.in_filter => Ok(Node::Current),
            Some("@") => bail!(SyntaxError, "@ is not allowed in root expressions"),
            Some(_) if self.in_subscript => Ok(Node::Last),
            Some(_) => bail!(SyntaxError, "LAST is allowed only in array subscripts"),
            None => self.take(|token| {
                Some(Node::Literal(match token {
                    Token::Variable(name) => return Some(Node::Variable(name.clone())),
                    Token::String(text) => Value::String(text.clone().into()),
                    Token::Number(digits) => Value::Number(digits.clone().into()),
                    Token::Word(word) if word == "null" => Value::Null,
                    Token::Word(word) => Value::Bool(word.parse().ok()?),
                    Token::Symbol(_) => return None,
                }))
            }),
        }
    }

    fn step(&mut self) -> Result<Option<Step>> {
        Ok(Some(match self.eat_any(&[".", "[", "?"]) {
            None => return Ok(None),
            Some(".") => self.member()?,
            Some("[") if self.eat("*") => self.expect("]").map(|()| Step::Elements)?,
            Some("[") => self.subscripts()?,
            Some(_) => {
                let outer = std::mem::replace(&mut self.in_filter, true);
                self.expect("(")?;
                let condition = self.disjunction()?;
                let condition = self.predicate(condition)?;
                self.expect(")")?;
                self.in_filter = outer;
                Step::Filter(*condition)
            }
        }))
    }

    fn subscripts(&mut self) -> Result<Step> {
        let outer = std::mem::replace(&mut self.in_subscript, true);
        self.descend()?;
        let mut subscripts = Vec::new();
        while subscripts.is_empty() || self.eat(",") {
            let from = self.expression()?;
            subscripts.push((from, if self.eat("to") { Some(self.expression()?) } else { None }));
        }
        self.in_subscript = outer;
        self.expect("]").map(|()| Step::Subscripts(subscripts))
    }

    /// What follows a dot.
    fn member(&mut self) -> Result<Step> {
        if self.eat("*") {
            return Ok(Step::Members);
        }
        if self.eat("**") {
            if !self.eat("{") {
                return Ok(Step::Descendants(0, LAST_LEVEL));
            }
            let from = self.level()?;
            let to = if self.eat("to") { self.level()? } else { from };
            return self.expect("}").map(|()| Step::Descendants(from, to));
        }
        if matches!(self.tokens[..], [.., (Token::Symbol("("), _), _])
            && let Some(name) = self.eat_any(&METHODS)
        {
            return self.method(name);
        }
        self.take(|token| match token {
            Token::Word(key) | Token::String(key) => Some(Step::Key(key.clone())),
            _ => None,
        })
    }

    fn method(&mut self, name: &'static str) -> Result<Step> {
        let most = match name {
            "decimal" => 2,
            _ => usize::from(name.contains("time")),
        };
        let mut arguments = Vec::new();
        self.expect("(")?;
        while !self.eat(")") {
            if arguments.len() == most || !arguments.is_empty() && !self.eat(",") {
                return Err(self.error());
            }
            arguments.push(if name == "datetime" {
                Value::String(self.string()?.into())
            } else {
                let sign = if name == "decimal" { self.eat_operator(&["+", "-"]) } else { None };
                let digits = self.take(|token| match token {
                    Token::Number(digits) if !digits.contains('.') => Some(digits.clone()),
                    _ => None,
                })?;
                signed_number(sign.unwrap_or('+'), &digits)
            });
        }
        Ok(Step::Method(name, arguments))
    }

    fn level(&mut self) -> Result<u32> {
        if self.eat("last") { Ok(LAST_LEVEL) } else { self.integer() }
    }

    fn integer(&mut self) -> Result<u32> {
        self.take(
            |token| if let Token::Number(digits) = token { digits.parse().ok() } else { None },
        )
    }

    fn string(&mut self) -> Result<String> {
        self.take(|token| if let Token::String(text) = token { Some(text.clone()) } else { None })
    }

    fn predicate(&self, node: Node) -> Result<Box<Predicate>> {
        if let Node::Predicate(predicate) = node { Ok(predicate) } else { Err(self.error()) }
    }

    fn value(&self, node: Node) -> Result<Node> {
        if matches!(node, Node::Predicate(_)) { Err(self.error()) } else { Ok(node) }
    }

    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            bail!(StatementTooComplex, "jsonpath is nested more than {MAX_DEPTH} levels deep");
        }
        Ok(())
    }

    fn take<T>(&mut self, read: impl FnOnce(&Token) -> Option<T>) -> Result<T> {
        let value = self.tokens.last().and_then(|(token, _)| read(token));
        let value = value.ok_or_else(|| self.error())?;
        self.tokens.pop();
        Ok(value)
    }

    /// Passes a symbol or a keyword.
    fn eat(&mut self, expected: &str) -> bool {
        let is_expected = |(token, _): &mut (Token, &str)| match token {
            Token::Symbol(symbol) => *symbol == expected,
            Token::Word(word) => word.eq_ignore_ascii_case(expected),
            _ => false,
        };
        self.tokens.pop_if(is_expected).is_some()
    }

    fn eat_any(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        choices.iter().copied().find(|choice| self.eat(choice))
    }

    fn eat_operator(&mut self, choices: &[&'static str]) -> Option<char> {
        self.eat_any(choices)?.chars().next()
    }

    fn expect(&mut self, expected: &str) -> Result<()> {
        if self.eat(expected) { Ok(()) } else { Err(self.error()) }
    }

    fn error(&self) -> Error {
        syntax_error(self.tokens.last().map_or("", |(_, spelling)| spelling))
    }
}

fn signed_number(sign: char, digits: &str) -> Value<'static> {
    let is_zero = digits.bytes().all(|byte| matches!(byte, b'0' | b'.'));
    Value::Number(match digits.strip_prefix('-') {
        _ if sign == '+' || is_zero => digits.to_owned().into(),
        Some(magnitude) => magnitude.to_owned().into(),
        None => format!("-{digits}").into(),
    })
}
