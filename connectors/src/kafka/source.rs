//! `connector = 'kafka'`: each partition's next offset is committed with the rows.

use std::rc::Rc;
use std::time::{Duration, Instant};

use freshet_types::{Error, Result, SqlState};

use super::applier::{Applier, offset_origin};
use super::broker::{self, Address, Message, Reader};
use super::columns;
use super::debezium::Decimals;
use super::decoder::{Change, Decoder, Envelope, Layout, declared_fields, survey};
use super::position::Position;
use super::registry::{self, Format, is_about_schema};
use crate::options::invalid;
use crate::record::spelling::{self, Spelling};
use crate::retry::sleep;
use crate::{Description, Host, Options, Source, Table, restart, stops_source};

const TICK: Duration = Duration::from_millis(250);
/// How often to look for new partitions. It also shows whether the brokers still answer.
const DISCOVERY: Duration = Duration::from_secs(5);
/// How long to wait for records to infer columns from.
const SAMPLING: Duration = Duration::from_secs(10);

pub struct Topic {
    address: Address,
    options: Options,
    format: Format,
    envelope: Envelope,
    decimals: Decimals,
    starts_at_end: bool,
    spelling: Spelling,
}

impl Topic {
    pub fn new(options: &Options) -> Result<Self> {
        options.allow(&[
            broker::OPTIONS,
            registry::OPTIONS,
            spelling::OPTIONS,
            &["decimal_handling", "envelope", "format", "start"],
        ])?;
        let format = options.variant("format", Format::NAMES)?;
        if format != Format::Json && options.get("registry").is_none() {
            return Err(invalid(format!("the format {format} needs the option \"registry\"")));
        }
        Ok(Self {
            address: Address::new(options)?,
            options: options.clone(),
            format,
            envelope: options.variant("envelope", Envelope::NAMES)?,
            decimals: options.variant("decimal_handling", Decimals::NAMES)?,
            starts_at_end: options.optional_choice("start", &["earliest", "latest"])?
                == Some("latest"),
            spelling: Spelling::new(options)?,
        })
    }

    fn decoder(&self) -> Result<Decoder> {
        Decoder::new(&self.options, self.format, self.envelope)
    }
}

impl Source for Topic {
    fn describe(&self, declared: &Table) -> Result<Description> {
        let (reader, mut decoder) = (Reader::new(&self.address)?, self.decoder()?);
        let extents = reader.extents()?;
        let subject = format!("{}-value", self.address.topic);
        let latest = decoder
            .registry
            .as_mut()
            .map(|registry| registry.latest(&subject, &mut sleep))
            .transpose()?
            .flatten();
        let mut changes = Vec::new();
        // Only a record says which of a Protobuf file's messages it is.
        if latest.as_ref().is_none_or(|shape| shape.format() == Format::Protobuf)
            && extents.values().any(|(first, end)| first < end)
        {
            reader.assign(
                &extents.iter().map(|(partition, (first, _))| (*partition, *first)).collect(),
            )?;
            let started = Instant::now();
            while changes.is_empty() && started.elapsed() < SAMPLING && reader.backlog() != Some(0)
            {
                changes.extend(
                    reader.poll(TICK)?.iter().map(|message| decoder.change(message, &mut sleep)),
                );
            }
        }
        let layout = match changes.iter().rev().find_map(declared_fields) {
            Some(layout) => Some(layout.clone()),
            None => latest.map(|shape| decoder.layout(shape, false)).transpose()?,
        };
        let mut fields =
            layout.filter(|it| it.fields.is_some()).map(|it| columns::fields_of(&it, declared));
        if fields.is_none() {
            if declared.is_inferred
                && self.envelope == Envelope::Debezium
                && changes.iter().any(Result::is_ok)
            {
                let message = "the source's columns cannot be inferred, since without a schema \
                    Debezium's dates and decimals look like numbers and text";
                return Err(Error::new(SqlState::INDETERMINATE_DATATYPE, message).with_hint(
                    "Declare them, or set value.converter.schemas.enable=true in Kafka Connect.",
                ));
            }
            let is_narrow = |change: &&Result<Change>| match change {
                Ok(Change::Put { row, .. }) => {
                    row.json.as_object().is_none_or(|it| it.len() <= columns::MAX_COLUMNS)
                }
                _ => true,
            };
            let guessed = survey(changes.iter().filter(is_narrow)).fields(declared);
            fields = Some(guessed).filter(|fields| !fields.is_empty());
        }
        let is_fatal = |error: &Error| declared.is_inferred || stops_source(error);
        match changes.into_iter().filter_map(Result::err).find(is_fatal) {
            Some(error) if fields.is_none() => Err(error),
            _ => Ok(Description { fields, ..Description::default() }),
        }
    }

    fn follow(&self, host: &mut dyn Host) -> Result<()> {
        let reader = Reader::new(&self.address)?;
        let life =
            if self.envelope == Envelope::Append { None } else { reader.tombstone_life()? };
        let position = Position::load(host, life)?;
        let mut applier = Applier::new(self.decoder()?, self.spelling.clone(), self.decimals, host);
        applier.has_binary_keys = position.notes.has_binary_keys;
        applier.has_all_rows = !self.starts_at_end;
        let mut run = Run { host, position, applier, reconciled: Vec::new() };
        let mut discovered = None::<Instant>;
        loop {
            run.host.check()?;
            let mut discover = || run.position.discover(&reader, self.starts_at_end, run.host);
            let polled = if discovered.is_none_or(|then| then.elapsed() > DISCOVERY) {
                if discover()? || discovered.is_none() {
                    reader.assign(&run.position.offsets)?;
                }
                discovered = Some(Instant::now());
                Vec::new()
            } else {
                reader.poll(TICK).map_err(|error| discover().err().unwrap_or(error))?
            };
            if !polled.is_empty() {
                run.position.check_topic(&reader)?;
                run.apply(&polled)?;
            }
            run.position.catch_up(&reader)?;
            run.commit()?;
            let backlog = reader.backlog().unwrap_or(1);
            run.host.report(backlog.max(run.position.is_reloading().into()));
        }
    }
}

/// A source, from one start to the next failure.
struct Run<'a> {
    host: &'a mut dyn Host,
    position: Position,
    applier: Applier,
    /// The schemas that the columns are known to fit.
    reconciled: Vec<Rc<Layout>>,
}

impl Run<'_> {
    fn commit(&mut self) -> Result<()> {
        self.position.notes.has_binary_keys = self.applier.has_binary_keys;
        self.position.commit(self.host)
    }

    fn apply(&mut self, messages: &[Message]) -> Result<()> {
        let mut changes = Vec::new();
        for message in messages {
            changes.push(self.applier.decoder.change(message, &mut |delay| self.host.wait(delay)));
            // The registry need not be asked again for each record behind this one.
            if let Some(Err(error)) = changes.last()
                && (stops_source(error) || is_about_schema(error))
            {
                break;
            }
        }
        let is_cut_short = changes.len() < messages.len();
        let fit_all = match columns::fit(&changes, !self.position.notes.has_read_any, self.host) {
            Err(error) if columns::blames_record(&error) => false,
            fitted => fitted.map(|()| true)?,
        };
        self.applier.take_columns(self.host);

        for (message, mut change) in messages.iter().zip(changes) {
            self.position.skip_to(message.partition, message.offset)?;
            if !fit_all {
                match columns::fit(std::slice::from_ref(&change), false, self.host) {
                    Err(error) if columns::blames_record(&error) => change = Err(error),
                    fitted => fitted?,
                }
                self.applier.take_columns(self.host);
            }
            if let Some(layout) = declared_fields(&change) {
                self.reconcile(layout)?;
            }
            self.apply_one(message, change)?;
            self.position.offsets.insert(message.partition, message.offset + 1);
        }
        self.position.notes.has_read_any = true;
        if is_cut_short { self.commit().and(Err(restart())) } else { Ok(()) }
    }

    fn reconcile(&mut self, layout: &Rc<Layout>) -> Result<()> {
        if self.reconciled.iter().any(|known| Rc::ptr_eq(known, layout)) {
            return Ok(());
        }
        // What came before a schema that does not fit is kept.
        self.commit()?;
        let fields = columns::fields_of(layout, &self.host.tables()[0]);
        self.host.reconcile(0, &fields)?;
        self.reconciled.retain(|layout| Rc::strong_count(layout) > 1);
        self.reconciled.push(layout.clone());
        self.applier.take_columns(self.host);
        Ok(())
    }

    /// A schema that is missing or unreadable can be put right, and the records behind this one need
    /// it too. So the source waits at the record, until it can be read or its error is dismissed.
    fn apply_one(&mut self, message: &Message, change: Result<Change>) -> Result<()> {
        let Message { partition, offset, .. } = *message;
        let place = || format!("partition {partition}, offset {offset}");
        let was_held = self.position.notes.held.get(&partition) == Some(&offset);
        if was_held {
            self.commit()?;
            self.position.notes.held.remove(&partition);
            if !self.host.retract_rejection(0, &offset_origin(message)) {
                return Ok(());
            }
        }
        let Err((origin, error)) = self.applier.apply(message, change, self.host) else {
            return Ok(());
        };
        if stops_source(&error) {
            return Err(error);
        }
        if !is_about_schema(&error) {
            self.host.reject(0, &origin, place(), &error);
            return Ok(());
        }
        if !was_held {
            self.host.reject(0, &offset_origin(message), place(), &error);
            self.position.notes.held.insert(partition, offset);
            self.position.notes.has_read_any = true;
            self.commit()?;
        }
        let hint =
            format!("Put the schema right, or run ALTER SOURCE ... DISMISS ERROR '{}'.", place());
        Err(error.with_hint(hint))
    }
}
