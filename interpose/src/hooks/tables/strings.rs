use crate::hooks::shapes::filling::Told;
use crate::hooks::shapes::strings::{Limit, Returns};
use crate::hooks::shapes::{conversions, fills, numbers, reads, strings};

const NO_LIMIT: usize = usize::MAX;

quick_hooks! {
    builtin "strlen" (string) => quick::strlen(string) or reads::measure(string, NO_LIMIT);
    "strcpy" (to, from) => quick::strcpy(to, from) or strings::copy(to, from, Limit::None, Returns::Start);
    "strcmp" (left, right) => quick::strncmp(left, right, NO_LIMIT) or reads::compare(left, right, NO_LIMIT);
    "strncmp" (left, right, most) => quick::strncmp(left, right, most) or reads::compare(left, right, most);
    "strchr" (string, byte: i32) => quick::strchr(string, byte) or reads::find_character(string);
}

hooks! {
    "__strcpy_chk" | wide "wcscpy" | wide "__wcscpy_chk"
        (to, from, [room]) => strings::copy(to, from, Limit::None, Returns::Start);
    "stpcpy" | "__stpcpy" | "__stpcpy_chk" | wide "wcpcpy" | wide "__wcpcpy_chk"
        (to, from, [room]) => strings::copy(to, from, Limit::None, Returns::End);
    "strncpy" | "__strncpy_chk" | wide "wcsncpy" | wide "__wcsncpy_chk"
        (to, from, count, [room]) => strings::copy(to, from, Limit::Written(count), Returns::Start);
    "stpncpy" | "__stpncpy" | "__stpncpy_chk" | wide "wcpncpy" | wide "__wcpncpy_chk"
        (to, from, count, [room]) => strings::copy(to, from, Limit::Written(count), Returns::End);
    "strcat" | "__strcat_chk" | wide "wcscat" | wide "__wcscat_chk"
        (to, from, [room]) => strings::append(to, from, Limit::None, Returns::Start);
    "strncat" | "__strncat_chk" | wide "wcsncat" | wide "__wcsncat_chk"
        (to, from, most, [room]) => strings::append(to, from, Limit::Taken(most), Returns::Start);
    "strlcpy" "@GLIBC_2.38" | "__strlcpy_chk" "@GLIBC_2.38"
        | wide "wcslcpy" "@GLIBC_2.38" | wide "__wcslcpy_chk" "@GLIBC_2.38"
        (to, from, size, [room]) => strings::copy(to, from, Limit::Size(size), Returns::Length);
    "strlcat" "@GLIBC_2.38" | "__strlcat_chk" "@GLIBC_2.38"
        | wide "wcslcat" "@GLIBC_2.38" | wide "__wcslcat_chk" "@GLIBC_2.38"
        (to, from, size, [room]) => strings::append(to, from, Limit::Size(size), Returns::Length);

    wide "wcslen" (string) => reads::measure(string, NO_LIMIT);
    "strnlen" | wide "wcsnlen" (string, most) => reads::measure(string, most);
    "strdup" | "__strdup" | "strrchr" | first "rindex" | wide "wcsdup" | wide "wcsrchr" (string)
        => reads::string(string);
    "strndup" | "__strndup" (string, most) => reads::bounded_string(string, most);
    first "index" | "strchrnul" | wide "wcschr" | wide "wcschrnul" (string) => reads::find_character(string);
    "strstr" | "strcasestr" | wide "wcsstr" | wide "wcswcs" (haystack, needle) => reads::find_string(haystack, needle);
    "strpbrk" | wide "wcspbrk" (string, set) => reads::find_any_of(string, set);
    "strspn" | "strcspn" | wide "wcsspn" | wide "wcscspn" (string, set) => reads::span(string, set);
    "strtok" (string, delimiters) => reads::token(string, delimiters);
    "strtok_r" | "__strtok_r" | wide "wcstok" (string, delimiters, saved)
        => reads::next_token(string, delimiters, saved);
    "strsep" (saved, delimiters) => reads::separate(saved, delimiters);
    "strverscmp" | wide "wcscmp" (left, right) => reads::compare(left, right, NO_LIMIT);
    wide "wcsncmp" (left, right, most) => reads::compare(left, right, most);
    "strcasecmp" | wide "wcscasecmp" (left, right) => reads::compare_folded(left, right, NO_LIMIT);
    "strncasecmp" | wide "wcsncasecmp" (left, right, most) => reads::compare_folded(left, right, most);
    // Another locale may fold other letters, so only the equal ones are surely read.
    "strcasecmp_l" (left, right) => reads::compare(left, right, NO_LIMIT);
    "strncasecmp_l" (left, right, most) => reads::compare(left, right, most);
    "strcoll" | "strcoll_l" | wide "wcscoll" | wide "wcscoll_l" (left, right) => reads::two_strings(left, right);

    "atoi" | "atol" | "atoll" (text) => numbers::integer(text, 10);
    "strtol" | "strtoll" | "strtoul" | "strtoull" | "strtoimax" | "strtoumax" | "strtoq" | "strtouq"
        | "strtol_l" | "strtoll_l" | "strtoul_l" | "strtoull_l" | wide "wcstoimax" | wide "wcstoumax"
        | "__isoc23_strtol_l" "@GLIBC_2.38" | "__isoc23_strtoll_l" "@GLIBC_2.38"
        | "__isoc23_strtoul_l" "@GLIBC_2.38" | "__isoc23_strtoull_l" "@GLIBC_2.38"
        | wide "__isoc23_wcstoimax" "@GLIBC_2.38" | wide "__isoc23_wcstoumax" "@GLIBC_2.38"
        | wide "wcstol" | wide "wcstoll" | wide "wcstoul" | wide "wcstoull"
        | "__isoc23_strtol" "@GLIBC_2.38" | "__isoc23_strtoll" "@GLIBC_2.38" | "__isoc23_strtoimax" "@GLIBC_2.38"
        | "__isoc23_strtoul" "@GLIBC_2.38" | "__isoc23_strtoull" "@GLIBC_2.38" | "__isoc23_strtoumax" "@GLIBC_2.38"
        | wide "__isoc23_wcstol" "@GLIBC_2.38" | wide "__isoc23_wcstoll" "@GLIBC_2.38"
        | wide "__isoc23_wcstoul" "@GLIBC_2.38" | wide "__isoc23_wcstoull" "@GLIBC_2.38"
        (text, _, base) => numbers::integer(text, base);
    "atof" | "strtof" | "strtod" | "strtold" | wide "wcstof" | wide "wcstod" | wide "wcstold"
        | "strtof32" | "strtof128" | "strtof32x" | "strtof64x"
        (text) => numbers::float(text);
    "strtof64" (text) => numbers::float(text) as "strtof64";
    // Another locale may have another decimal point, so only the whole part is surely read.
    "strtof_l" | "strtod_l" | "strtold_l" (text) => numbers::integer(text, 10);

    "strxfrm" | "strxfrm_l" | wide "wcsxfrm" | wide "wcsxfrm_l"
        (buffer, from, limit) => fills::from_string(from, buffer, limit, Told::Length);
    "strerror_r" (_, buffer, limit) => fills::fill(buffer, limit, Told::TextIfReturned);
    "__xpg_strerror_r" (_, buffer, limit) => fills::fill(buffer, limit, Told::TextIfZero) as "strerror_r";
    "getenv" | "secure_getenv" | "unsetenv" | "putenv" | "perror"
        | first "basename" | first "dirname" | "fnmatch"
        (string) => reads::optional_strings(&[string]);
    "__xpg_basename" (path) => reads::optional_strings(&[path]) as "basename";
    "setlocale" | "psignal" (_, string) => reads::optional_strings(&[string]);
    first "regerror" (_, _, buffer, limit) => fills::fill(buffer, limit, Told::TextIfNonzero);
    "setenv" (name, value) => reads::optional_strings(&[name, value]);

    "wcstombs" | "__wcstombs_chk" | wide "mbstowcs" | wide "__mbstowcs_chk"
        (buffer, source, limit, [room]) => conversions::string(buffer, source, limit);
    "wcsrtombs" | "__wcsrtombs_chk" | wide "mbsrtowcs" | wide "__mbsrtowcs_chk"
        (buffer, position, limit, _, [room]) => conversions::restartably(buffer, position, limit);
    "wcsnrtombs" | "__wcsnrtombs_chk" | wide "mbsnrtowcs" | wide "__mbsnrtowcs_chk"
        (buffer, position, _, limit, _, [room]) => conversions::part(buffer, position, limit);
    "wctomb" | "__wctomb_chk" (buffer, _, [room]) => conversions::character(buffer);
    "wcrtomb" | "__wcrtomb_chk" (buffer, _, _, [room]) => conversions::character_restartably(buffer);
}
