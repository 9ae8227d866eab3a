//! Thrift values of any shape. A table that is read and written back as one keeps the fields that we do not know.

use std::collections::BTreeMap;

use thrift::protocol::{
    TFieldIdentifier, TInputProtocol, TListIdentifier, TMapIdentifier, TOutputProtocol, TSetIdentifier, TType,
};
use thrift::{ProtocolErrorKind, Result, new_protocol_error};

const MAX_DEPTH: usize = 32;

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Bool(bool),
    Byte(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    Double(f64),
    Bytes(Vec<u8>),
    Struct(Struct),
    List(TType, Vec<Value>),
    Set(TType, Vec<Value>),
    Map(TType, TType, Vec<(Value, Value)>),
}

/// Fields by their ids.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Struct(BTreeMap<i16, Value>);

pub type Parameters = BTreeMap<String, String>;

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<Struct> for Value {
    fn from(fields: Struct) -> Self {
        Self::Struct(fields)
    }
}

impl From<Vec<Struct>> for Value {
    fn from(items: Vec<Struct>) -> Self {
        Self::List(TType::Struct, items.into_iter().map(Self::from).collect())
    }
}

impl From<&[String]> for Value {
    fn from(items: &[String]) -> Self {
        Self::List(TType::String, items.iter().map(|item| item.as_str().into()).collect())
    }
}

impl From<&Parameters> for Value {
    fn from(pairs: &Parameters) -> Self {
        let pairs = pairs.iter().map(|(key, value)| (key.as_str().into(), value.as_str().into()));
        Self::Map(TType::String, TType::String, pairs.collect())
    }
}

impl Value {
    fn kind(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::Byte(_) => TType::I08,
            Self::I16(_) => TType::I16,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Bytes(_) => TType::String,
            Self::Struct(_) => TType::Struct,
            Self::List(..) => TType::List,
            Self::Set(..) => TType::Set,
            Self::Map(..) => TType::Map,
        }
    }

    fn text(&self) -> Option<&str> {
        if let Self::Bytes(bytes) = self { str::from_utf8(bytes).ok() } else { None }
    }

    fn read(input: &mut dyn TInputProtocol, kind: TType, depth: usize) -> Result<Self> {
        let items = |input: &mut dyn TInputProtocol, kind, count: i32| -> Result<Vec<_>> {
            (0..count).map(|_| Self::read(input, kind, depth + 1)).collect()
        };
        Ok(match kind {
            _ if depth > MAX_DEPTH => {
                return Err(new_protocol_error(ProtocolErrorKind::DepthLimit, "it nests too deep"));
            }
            TType::Bool => Self::Bool(input.read_bool()?),
            TType::I08 => Self::Byte(input.read_i8()?),
            TType::I16 => Self::I16(input.read_i16()?),
            TType::I32 => Self::I32(input.read_i32()?),
            TType::I64 => Self::I64(input.read_i64()?),
            TType::Double => Self::Double(input.read_double()?),
            TType::String => Self::Bytes(input.read_bytes()?),
            TType::Struct => Self::Struct(Struct::read(input, depth + 1)?),
            TType::List => {
                let TListIdentifier { element_type, size } = input.read_list_begin()?;
                Self::List(element_type, items(input, element_type, size)?)
            }
            TType::Set => {
                let TSetIdentifier { element_type, size } = input.read_set_begin()?;
                Self::Set(element_type, items(input, element_type, size)?)
            }
            TType::Map => {
                let head = input.read_map_begin()?;
                let (key, value) = (head.key_type.unwrap_or(TType::String), head.value_type.unwrap_or(TType::String));
                let pair = |_| Ok((Self::read(input, key, depth + 1)?, Self::read(input, value, depth + 1)?));
                Self::Map(key, value, (0..head.size).map(pair).collect::<Result<_>>()?)
            }
            other => return Err(new_protocol_error(ProtocolErrorKind::InvalidData, format!("it has a {other}"))),
        })
    }

    fn write(&self, output: &mut dyn TOutputProtocol) -> Result<()> {
        match self {
            Self::Bool(value) => output.write_bool(*value),
            Self::Byte(value) => output.write_i8(*value),
            Self::I16(value) => output.write_i16(*value),
            Self::I32(value) => output.write_i32(*value),
            Self::I64(value) => output.write_i64(*value),
            Self::Double(value) => output.write_double(*value),
            Self::Bytes(bytes) => output.write_bytes(bytes),
            Self::Struct(fields) => fields.write(output),
            // The binary protocol starts both alike, and ends nothing but a struct.
            Self::List(kind, items) | Self::Set(kind, items) => {
                output.write_list_begin(&TListIdentifier::new(*kind, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(output))
            }
            Self::Map(key, value, pairs) => {
                output.write_map_begin(&TMapIdentifier::new(*key, *value, pairs.len() as i32))?;
                pairs.iter().try_for_each(|(key, value)| key.write(output).and_then(|()| value.write(output)))
            }
        }
    }
}

impl Struct {
    /// Fields numbered from 1, as a call's arguments are.
    pub fn of(values: impl IntoIterator<Item = Value>) -> Self {
        Self((1..).zip(values).collect())
    }

    pub fn with(mut self, id: i16, value: impl Into<Value>) -> Self {
        self.0.insert(id, value.into());
        self
    }

    pub fn first_id(&self) -> Option<i16> {
        self.0.keys().next().copied()
    }

    /// A missing field reads as empty, here and below.
    pub fn text(&self, id: i16) -> &str {
        self.0.get(&id).and_then(Value::text).unwrap_or_default()
    }

    pub fn number(&self, id: i16) -> i32 {
        if let Some(Value::I32(number)) = self.0.get(&id) { *number } else { 0 }
    }

    pub fn part(&self, id: i16) -> Self {
        if let Some(Value::Struct(part)) = self.0.get(&id) { part.clone() } else { Self::default() }
    }

    fn items(&self, id: i16) -> &[Value] {
        if let Some(Value::List(_, items)) = self.0.get(&id) { items } else { &[] }
    }

    pub fn texts(&self, id: i16) -> impl Iterator<Item = &str> {
        self.items(id).iter().filter_map(Value::text)
    }

    pub fn parts(&self, id: i16) -> impl Iterator<Item = &Self> {
        self.items(id).iter().filter_map(|item| if let Value::Struct(part) = item { Some(part) } else { None })
    }

    pub fn parameters(&self, id: i16) -> Parameters {
        let Some(Value::Map(_, _, pairs)) = self.0.get(&id) else { return Parameters::new() };
        pairs.iter().filter_map(|(key, value)| Some((key.text()?.to_owned(), value.text()?.to_owned()))).collect()
    }

    pub fn read(input: &mut dyn TInputProtocol, depth: usize) -> Result<Self> {
        let mut fields = BTreeMap::new();
        loop {
            match input.read_field_begin()? {
                TFieldIdentifier { field_type: TType::Stop, .. } => return Ok(Self(fields)),
                TFieldIdentifier { field_type, id, .. } => {
                    fields.insert(id.unwrap_or(0), Value::read(input, field_type, depth)?)
                }
            };
        }
    }

    pub fn write(&self, output: &mut dyn TOutputProtocol) -> Result<()> {
        for (&id, value) in &self.0 {
            output.write_field_begin(&TFieldIdentifier { name: None, field_type: value.kind(), id: Some(id) })?;
            value.write(output)?;
        }
        output.write_field_stop()
    }
}
