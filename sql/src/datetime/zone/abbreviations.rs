//! The time zone abbreviations that PostgreSQL accepts by default.

use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneDatabase};

use super::{Observance, Rules, Zone};
use Meaning::{Daylight, NamedIn, Region, Standard};

#[derive(Clone, Copy)]
enum Meaning {
    /// Minutes east of UTC.
    Standard(i32),
    Daylight(i32),
    /// An abbreviation whose offset has changed over the years.
    Region(&'static str),
    /// Likewise, where the region's rules say when the abbreviation was in use.
    NamedIn(&'static str),
}

impl Zone {
    /// The zone that an abbreviation stands for, in either case.
    pub(crate) fn abbreviated(text: &str) -> Option<Self> {
        Self::meant_by(entry(text)?)
    }

    /// The offset that `DST` may follow: one in digits, or an abbreviation of standard time.
    pub(in crate::datetime) fn standard_offset(&self) -> Option<i32> {
        let is_standard =
            self.name.is_empty() || matches!(entry(&self.name), Some((_, Standard(_))));
        self.fixed_offset().filter(|_| is_standard)
    }

    /// Every abbreviation's meaning at an instant, for `pg_timezone_abbrevs`.
    pub fn abbreviations(instant: i64) -> impl Iterator<Item = Observance> {
        ABBREVIATIONS.iter().filter_map(move |&(name, meaning)| {
            let Observance { offset, is_daylight, .. } =
                Self::meant_by((name, meaning))?.observance(instant);
            let is_daylight = is_daylight || matches!(meaning, Daylight(_));
            Some(Observance { abbreviation: name.to_owned(), offset, is_daylight })
        })
    }

    fn meant_by((name, meaning): (&'static str, Meaning)) -> Option<Self> {
        let rules = match meaning {
            Standard(minutes) | Daylight(minutes) => Rules::Fixed(minutes * 60, name.into()),
            Region(region) => Self::region(region)?.rules,
            NamedIn(region) => Rules::Abbreviated(TimeZoneDatabase::bundled().get(region).ok()?),
        };
        Some(Self { name: name.into(), rules })
    }
}

fn entry(text: &str) -> Option<(&'static str, Meaning)> {
    let upper = || text.bytes().map(|byte| byte.to_ascii_uppercase());
    let index = ABBREVIATIONS.binary_search_by(|(name, _)| name.bytes().cmp(upper())).ok()?;
    Some(ABBREVIATIONS[index])
}

/// The offset that a region last called by a name or, before its first use, first did.
pub(super) fn offset_named(name: &str, region: &TimeZone, instant: Timestamp) -> i32 {
    let current = region.to_offset_info(instant);
    if current.abbreviation() == name {
        return current.offset().seconds();
    }
    let mut changes = region.preceding(instant).chain(region.following(instant));
    let nearest = changes.find(|change| change.abbreviation() == name);
    nearest.map_or(current.offset(), |change| change.offset()).seconds()
}

/// In byte order.
#[rustfmt::skip]
static ABBREVIATIONS: &[(&str, Meaning)] = &[
    ("ACDT", Daylight(630)), ("ACSST", Daylight(630)), ("ACST", Standard(570)),
    ("ACT", Standard(-300)), ("ACWST", Standard(525)), ("ADT", Daylight(-180)),
    ("AEDT", Daylight(660)), ("AESST", Daylight(660)), ("AEST", Standard(600)),
    ("AFT", Standard(270)), ("AKDT", Daylight(-480)), ("AKST", Standard(-540)),
    ("ALMST", Daylight(420)), ("ALMT", Standard(360)), ("AMST", Region("Asia/Yerevan")),
    ("AMT", Standard(-240)), ("ANAST", Region("Asia/Anadyr")),
    ("ANAT", Region("Asia/Anadyr")), ("ARST", Region("America/Argentina/Buenos_Aires")),
    ("ART", Region("America/Argentina/Buenos_Aires")), ("AST", Standard(-240)),
    ("AWSST", Daylight(540)), ("AWST", Standard(480)), ("AZOST", Daylight(0)),
    ("AZOT", Standard(-60)), ("AZST", Region("Asia/Baku")), ("AZT", Region("Asia/Baku")),
    ("BDST", Daylight(120)), ("BDT", Standard(360)), ("BNT", Standard(480)),
    ("BORT", Standard(480)), ("BOT", Standard(-240)), ("BRA", Standard(-180)),
    ("BRST", Daylight(-120)), ("BRT", Standard(-180)), ("BST", Daylight(60)),
    ("BTT", Standard(360)), ("CADT", Daylight(630)), ("CAST", Standard(570)),
    ("CCT", Standard(480)), ("CDT", Daylight(-300)), ("CEST", Daylight(120)), ("CET", Standard(60)),
    ("CETDST", Daylight(120)), ("CHADT", Daylight(825)), ("CHAST", Standard(765)),
    ("CHUT", Standard(600)), ("CKT", Region("Pacific/Rarotonga")), ("CLST", Daylight(-180)),
    ("CLT", Region("America/Santiago")), ("COT", Standard(-300)), ("CST", Standard(-360)),
    ("CXT", Standard(420)), ("DAVT", Region("Antarctica/Davis")), ("DDUT", Standard(600)),
    ("EASST", Region("Pacific/Easter")), ("EAST", Region("Pacific/Easter")),
    ("EAT", Standard(180)), ("EDT", Daylight(-240)), ("EEST", Daylight(180)),
    ("EET", Standard(120)), ("EETDST", Daylight(180)), ("EGST", Daylight(0)),
    ("EGT", Standard(-60)), ("EST", Standard(-300)), ("FET", Standard(180)),
    ("FJST", Daylight(780)), ("FJT", Standard(720)), ("FKST", Region("Atlantic/Stanley")),
    ("FKT", Region("Atlantic/Stanley")), ("FNST", Daylight(-60)), ("FNT", Standard(-120)),
    ("GALT", Standard(-360)), ("GAMT", Standard(-540)), ("GEST", Region("Asia/Tbilisi")),
    ("GET", Region("Asia/Tbilisi")), ("GFT", Standard(-180)), ("GILT", Standard(720)),
    ("GMT", Standard(0)), ("GYT", Region("America/Guyana")), ("HKT", Standard(480)),
    ("HST", Standard(-600)), ("ICT", Standard(420)), ("IDT", Daylight(180)),
    ("IOT", Region("Indian/Chagos")), ("IRKST", Region("Asia/Irkutsk")),
    ("IRKT", Region("Asia/Irkutsk")), ("IRT", Standard(210)), ("IST", Standard(120)),
    ("JAYT", Standard(540)), ("JST", Standard(540)), ("KDT", Daylight(600)),
    ("KGST", Daylight(360)), ("KGT", Region("Asia/Bishkek")),
    ("KOST", Region("Pacific/Kosrae")), ("KRAST", Region("Asia/Krasnoyarsk")),
    ("KRAT", Region("Asia/Krasnoyarsk")), ("KST", Standard(540)),
    ("LHDT", Region("Australia/Lord_Howe")), ("LHST", Standard(630)), ("LIGT", Standard(600)),
    ("LINT", Region("Pacific/Kiritimati")), ("LKT", Region("Asia/Colombo")),
    ("MAGST", Region("Asia/Magadan")), ("MAGT", Region("Asia/Magadan")),
    ("MART", Standard(-570)), ("MAWT", Region("Antarctica/Mawson")), ("MDT", Daylight(-360)),
    ("MEST", Daylight(120)), ("MESZ", Daylight(120)), ("MET", Standard(60)),
    ("METDST", Daylight(120)), ("MEZ", Standard(60)), ("MHT", Standard(720)),
    ("MMT", Standard(390)), ("MPT", Standard(600)), ("MSD", Daylight(240)),
    ("MSK", NamedIn("Europe/Moscow")), ("MST", Standard(-420)), ("MUST", Daylight(300)),
    ("MUT", Standard(240)), ("MVT", Standard(300)), ("MYT", Standard(480)), ("NDT", Daylight(-150)),
    ("NFT", Standard(-210)), ("NOVST", Region("Asia/Novosibirsk")),
    ("NOVT", Region("Asia/Novosibirsk")), ("NPT", Standard(345)), ("NST", Standard(-210)),
    ("NUT", Region("Pacific/Niue")), ("NZDT", Daylight(780)), ("NZST", Standard(720)),
    ("NZT", Standard(720)), ("OMSST", Region("Asia/Omsk")), ("OMST", Region("Asia/Omsk")),
    ("PDT", Daylight(-420)), ("PET", Standard(-300)), ("PETST", Region("Asia/Kamchatka")),
    ("PETT", Region("Asia/Kamchatka")), ("PGT", Standard(600)), ("PHT", Standard(480)),
    ("PKST", Daylight(360)), ("PKT", Standard(300)), ("PMDT", Daylight(-120)),
    ("PMST", Standard(-180)), ("PONT", Standard(660)), ("PST", Standard(-480)),
    ("PWT", Standard(540)), ("PYST", Daylight(-180)), ("PYT", Region("America/Asuncion")),
    ("RET", Standard(240)), ("SADT", Daylight(630)), ("SAST", Standard(120)),
    ("SCT", Standard(240)), ("SGT", Region("Asia/Singapore")), ("TAHT", Standard(-600)),
    ("TFT", Standard(300)), ("TJT", Standard(300)), ("TKT", Region("Pacific/Fakaofo")),
    ("TMT", Region("Asia/Ashgabat")), ("TOT", Standard(780)), ("TRUT", Standard(600)),
    ("TVT", Standard(720)), ("UCT", Standard(0)), ("ULAST", Daylight(540)),
    ("ULAT", Region("Asia/Ulaanbaatar")), ("UT", Standard(0)), ("UTC", Standard(0)),
    ("UYST", Daylight(-120)), ("UYT", Standard(-180)), ("UZST", Daylight(360)),
    ("UZT", Standard(300)), ("VET", Region("America/Caracas")),
    ("VLAST", Region("Asia/Vladivostok")), ("VLAT", Region("Asia/Vladivostok")),
    ("VOLT", Region("Europe/Volgograd")), ("VUT", Standard(660)), ("WADT", Daylight(480)),
    ("WAKT", Standard(720)), ("WAST", Standard(420)), ("WAT", Standard(60)), ("WDT", Daylight(540)),
    ("WET", Standard(0)), ("WETDST", Daylight(60)), ("WFT", Standard(720)),
    ("WGST", Daylight(-120)), ("WGT", Standard(-180)), ("XJT", Standard(360)),
    ("YAKST", Region("Asia/Yakutsk")), ("YAKT", Region("Asia/Yakutsk")),
    ("YAPT", Standard(600)), ("YEKST", Daylight(360)), ("YEKT", Region("Asia/Yekaterinburg")),
    ("Z", Standard(0)), ("ZULU", Standard(0)),
];
