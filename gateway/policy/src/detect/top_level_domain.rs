//! Which last labels make a bare name a host name.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TopLevelDomain {
    /// A name that ends with this is a host.
    Distinctive,
    /// This is also a file extension or a common member's name, as in `main.rs` and `user.id`.
    Ambiguous,
}

const MAX_LENGTH: usize = 12;

/// Country codes, by their first letter.
const COUNTRIES: [&str; 26] = [
    "cdefgilmoqrstuwxz",
    "abdefghijmnorstwyz",
    "acdfghiklmnoruvwxyz",
    "ejkmoz",
    "cegrstu",
    "ijkmor",
    "adefghilmnpqrstuwy",
    "kmnrtu",
    "delmnoqrst",
    "emop",
    "eghimnprwyz",
    "abcikrstuvy",
    "acdeghklmnopqrstuvwxyz",
    "acefgilopruz",
    "m",
    "aefghklmnrstwy",
    "a",
    "eosuw",
    "abcdeghiklmnorstuvxyz",
    "cdfghjklmnortvwz",
    "agksyz",
    "aceginu",
    "fs",
    "",
    "et",
    "amw",
];

pub(super) fn classify(label: &[u8]) -> Option<TopLevelDomain> {
    let mut buffer = [0; MAX_LENGTH];
    let lower = buffer.get_mut(..label.len())?;
    lower.copy_from_slice(label);
    lower.make_ascii_lowercase();
    match &*lower {
        b"ac" | b"am" | b"as" | b"cc" | b"cd" | b"cf" | b"do" | b"gd" | b"ge" | b"gl" | b"gt"
        | b"id" | b"im" | b"in" | b"is" | b"la" | b"ls" | b"md" | b"mk" | b"ml" | b"mm" | b"mo"
        | b"ms" | b"ne" | b"pl" | b"pm" | b"ps" | b"py" | b"re" | b"rs" | b"sc" | b"sh" | b"so"
        | b"st" | b"sv" | b"tf" | b"tz" | b"zip" | b"mov" | b"name" | b"email" | b"link"
        | b"page" | b"run" | b"host" | b"data" | b"group" | b"team" | b"work" | b"new" | b"one"
        | b"now" | b"day" | b"today" | b"date" | b"top" | b"click" | b"stream" | b"download"
        | b"help" | b"tools" | b"services" | b"network" | b"zone" | b"chat" | b"video"
        | b"media" | b"store" | b"space" | b"center" | b"company" | b"design" | b"style"
        | b"global" | b"security" | b"support" | b"review" | b"rest" | b"pub" | b"int" | b"win"
        | b"market" | b"money" | b"social" | b"software" | b"codes" | b"events" | b"test"
        | b"example" | b"local" | b"internal" | b"invalid" => Some(TopLevelDomain::Ambiguous),
        b"com" | b"org" | b"net" | b"edu" | b"gov" | b"mil" | b"info" | b"biz" | b"app"
        | b"dev" | b"xyz" | b"online" | b"site" | b"website" | b"shop" | b"tech" | b"cloud"
        | b"blog" | b"club" | b"news" | b"live" | b"life" | b"world" | b"wiki" | b"pro"
        | b"vip" | b"icu" | b"fun" | b"buzz" | b"mobi" | b"asia" | b"aero" | b"coop"
        | b"museum" | b"travel" | b"agency" | b"digital" | b"studio" | b"solutions"
        | b"academy" | b"finance" | b"bank" | b"ninja" | b"guru" | b"rocks" | b"lol" | b"ltd"
        | b"llc" | b"cfd" | b"sbs" | b"cyou" | b"bond" | b"monster" | b"quest" | b"loan"
        | b"berlin" | b"london" | b"nyc" | b"tokyo" | b"paris" | b"africa" | b"goog" | b"onion" => {
            Some(TopLevelDomain::Distinctive)
        }
        &[first @ b'a'..=b'z', second] => {
            let seconds = COUNTRIES.get(usize::from(first - b'a'))?;
            seconds
                .as_bytes()
                .contains(&second)
                .then_some(TopLevelDomain::Distinctive)
        }
        _ => label
            .starts_with(b"xn--")
            .then_some(TopLevelDomain::Distinctive),
    }
}
