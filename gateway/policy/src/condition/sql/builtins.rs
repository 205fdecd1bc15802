//! The words that the databases define.

use std::sync::LazyLock;

use foldhash::HashSet;

use super::Dialect;

/// A pure function changes nothing, and reads nothing but its arguments, the clock or a random
/// number. These are in all three databases.
const COMMON_FUNCTIONS: &str = "\
    abs acos asin atan atan2 avg ceil ceiling coalesce concat concat_ws cos count cume_dist \
    current_date current_time current_timestamp date degrees dense_rank exp first_value floor \
    format lag last_value lead length ln log log10 lower ltrim max min mod nth_value ntile nullif \
    octet_length percent_rank pi pow power radians rank replace round row_number rtrim sign sin \
    sqrt substr substring sum tan trim upper";

const POSTGRES_FUNCTIONS: &str = "\
    age array array_agg array_append array_cat array_length array_lower array_position \
    array_remove array_to_json array_to_string array_upper ascii bit_and bit_length bit_or \
    bool_and bool_or btrim cardinality cbrt char_length character_length chr corr covar_pop \
    covar_samp date_bin date_part date_trunc decode div encode every gcd generate_series greatest \
    grouping initcap isfinite json_agg json_array_elements json_array_elements_text \
    json_array_length json_build_array json_build_object json_each json_each_text \
    json_extract_path json_extract_path_text json_object_agg json_object_keys json_typeof \
    jsonb_agg jsonb_array_elements jsonb_array_elements_text jsonb_array_length jsonb_build_array \
    jsonb_build_object jsonb_each jsonb_each_text jsonb_extract_path jsonb_extract_path_text \
    jsonb_object_agg jsonb_object_keys jsonb_path_exists jsonb_path_query jsonb_path_query_first \
    jsonb_pretty jsonb_typeof justify_days justify_hours justify_interval lcm least left localtime \
    localtimestamp lpad make_date make_interval make_time make_timestamp md5 mode now num_nonnulls \
    num_nulls percentile_cont percentile_disc plainto_tsquery random regexp_count regexp_like \
    regexp_match regexp_matches regexp_replace regexp_split_to_array regexp_split_to_table \
    regexp_substr regr_intercept regr_r2 regr_slope repeat reverse right row row_to_json rpad \
    split_part starts_with stddev stddev_pop stddev_samp string_agg string_to_array strpos \
    timezone to_char to_date to_hex to_json to_jsonb to_number to_timestamp to_tsquery to_tsvector \
    translate trunc ts_rank unnest var_pop var_samp variance websearch_to_tsquery width_bucket";

const MYSQL_FUNCTIONS: &str = "\
    adddate addtime ascii bit_and bit_length bit_or char_length character_length conv convert_tz \
    crc32 curdate curtime date_add date_format date_sub datediff day dayname dayofmonth dayofweek \
    dayofyear elt field find_in_set from_days from_unixtime greatest group_concat grouping hex \
    hour if ifnull instr isnull json_array json_arrayagg json_contains json_extract json_keys \
    json_length json_object json_objectagg json_type json_unquote json_valid json_value last_day \
    lcase least left localtime localtimestamp locate log2 lpad makedate md5 mid minute month \
    monthname now period_diff quarter rand regexp_instr regexp_like regexp_replace regexp_substr \
    repeat reverse right rpad sec_to_time second sha1 sha2 std stddev stddev_pop stddev_samp \
    str_to_date strcmp subdate substring_index time time_format time_to_sec timediff timestamp \
    timestampadd timestampdiff to_days truncate ucase unix_timestamp utc_date utc_timestamp values \
    var_pop var_samp variance week weekday weekofyear year yearweek";

const SQLITE_FUNCTIONS: &str = "\
    char datetime glob group_concat hex ifnull iif instr json json_array json_array_length \
    json_each json_extract json_group_array json_group_object json_object json_tree json_type \
    json_valid julianday like log2 printf quote random strftime string_agg time timediff total \
    trunc typeof unicode unixepoch";

/// PostgreSQL reads `t.f` as `f(t)` if `t` has no column `f`. These are its functions that take a
/// whole row alone, apart from those that start with `pg_`, and that of the extension `hstore`.
const ROW_FUNCTIONS: &str = "\
    any_out any_value anycompatible_out anycompatiblenonarray_out anyelement_out anynonarray_out \
    array_agg concat count first_value hash_record hstore json_agg json_agg_strict \
    json_build_array json_build_object jsonb_agg jsonb_agg_strict jsonb_build_array \
    jsonb_build_object lag last_value lead max min mode num_nonnulls num_nulls quote_literal \
    quote_nullable record_out record_send row_to_json to_json to_jsonb";

/// The words of the types that a value may be cast to.
const TYPE_WORDS: &str = "\
    bigint binary blob bool boolean bytea char character date datetime dec decimal double float \
    float4 float8 inet int int2 int4 int8 integer interval json jsonb money numeric precision real \
    signed smallint text time timestamp timestamptz unsigned uuid varchar varying with without \
    zone";

/// The words that shape a statement. The parser takes one for a name if it has lost its way, as in
/// MySQL's `SELECT SQL_CACHE * FROM t`, which it reads as a product with the alias `t`.
const RESERVED_WORDS: &str = "\
    all and as by case cross delayed distinct distinctrow else except fetch for from group having \
    high_priority ignore in inner intersect into join lateral left limit lock low_priority natural \
    not on only or order outer procedure returning right select set sql_big_result \
    sql_buffer_result sql_cache sql_calc_found_rows sql_no_cache sql_small_result straight_join \
    table tablesample then union unique using values when where window with";

/// With the types, these are the only words that the parser sees as keywords. Its others belong to
/// other databases, and it would drop `global` from `FROM t global`, where that is an alias.
const SYNTAX_WORDS: &str = "\
    abort all and any array as asc at between both by case cast ceil century collate conflict \
    constraint cross cube current current_user day days decade delete desc distinct div do dow doy \
    duplicate else end epoch escape except exists extract fail false fetch filter first floor \
    following for from full glob group grouping groups having hour hours ignore ilike in inner \
    insert intersect into is isodow isoyear join key last lateral leading left like limit \
    materialized microsecond microseconds milliseconds minute minutes month months natural next \
    not nothing notnull null nulls offset on only or order ordinality outer over partition \
    position preceding quarter range recursive regexp replace returning right rlike rollback \
    rollup row rows second seconds select separator session_user set sets share similar some \
    straight_join substr substring then ties to trailing trim true unbounded union unknown unnest \
    update user using values week weeks when where window with within year years";

struct Words(HashSet<&'static str>);

impl Words {
    fn of(lists: &[&'static str]) -> Self {
        Self(lists.iter().flat_map(|list| list.split(' ')).collect())
    }

    fn contains(&self, word: &str) -> bool {
        self.0.contains(&*word.to_ascii_lowercase())
    }
}

pub(super) fn is_pure_function(name: &str, dialect: Dialect) -> bool {
    static POSTGRES: LazyLock<Words> =
        LazyLock::new(|| Words::of(&[COMMON_FUNCTIONS, POSTGRES_FUNCTIONS]));
    static MYSQL: LazyLock<Words> =
        LazyLock::new(|| Words::of(&[COMMON_FUNCTIONS, MYSQL_FUNCTIONS]));
    static SQLITE: LazyLock<Words> =
        LazyLock::new(|| Words::of(&[COMMON_FUNCTIONS, SQLITE_FUNCTIONS]));
    match dialect {
        Dialect::Postgres => POSTGRES.contains(name),
        Dialect::MySql => MYSQL.contains(name),
        Dialect::Sqlite => SQLITE.contains(name),
    }
}

pub(super) fn is_row_function(name: &str) -> bool {
    static WORDS: LazyLock<Words> = LazyLock::new(|| Words::of(&[ROW_FUNCTIONS]));
    WORDS.contains(name) || Dialect::Postgres.is_catalog(name)
}

pub(super) fn is_type_word(word: &str) -> bool {
    static WORDS: LazyLock<Words> = LazyLock::new(|| Words::of(&[TYPE_WORDS]));
    WORDS.contains(word)
}

pub(super) fn is_syntax(word: &str) -> bool {
    static WORDS: LazyLock<Words> = LazyLock::new(|| Words::of(&[SYNTAX_WORDS, TYPE_WORDS]));
    WORDS.contains(word)
}

pub(super) fn is_reserved(word: &str) -> bool {
    static WORDS: LazyLock<Words> = LazyLock::new(|| Words::of(&[RESERVED_WORDS]));
    WORDS.contains(word)
}
