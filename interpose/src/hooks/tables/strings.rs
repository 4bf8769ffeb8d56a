use crate::hooks::shapes::conversions::*;
use crate::hooks::shapes::fills::*;
use crate::hooks::shapes::numbers::*;
use crate::hooks::shapes::reads::*;
use crate::hooks::shapes::strings::*;
use crate::hooks::{Hook, quick};

quick_hooks! {
    "strlen" "@GLIBC_2.2.5" => quick::strlen [1], LENGTH;
    "strcpy" => quick::strcpy [2], STRCPY;
    "strcmp" => quick::strcmp [2], COMPARE_STRINGS;
    "strncmp" => quick::strncmp [3], COMPARE_PREFIXES;
    "strchr" => quick::strchr [2], FIND_CHARACTER;
}

hooks! {
    "__strcpy_chk" => STRCPY.fortified(2);
    "stpcpy" | "__stpcpy" => STPCPY;
    "__stpcpy_chk" => STPCPY.fortified(2);
    "strncpy" => STRNCPY;
    "__strncpy_chk" => STRNCPY.fortified(3);
    "stpncpy" | "__stpncpy" => STPNCPY;
    "__stpncpy_chk" => STPNCPY.fortified(3);
    "strcat" => STRCAT;
    "__strcat_chk" => STRCAT.fortified(2);
    "strncat" => STRNCAT;
    "__strncat_chk" => STRNCAT.fortified(3);
    "strlcpy" "@GLIBC_2.38" => STRLCPY;
    "__strlcpy_chk" "@GLIBC_2.38" => STRLCPY.fortified(3);
    "strlcat" "@GLIBC_2.38" => STRLCAT;
    "__strlcat_chk" "@GLIBC_2.38" => STRLCAT.fortified(3);

    "wcscpy" => STRCPY.wide();
    "__wcscpy_chk" => STRCPY.wide().fortified(2);
    "wcpcpy" => STPCPY.wide();
    "__wcpcpy_chk" => STPCPY.wide().fortified(2);
    "wcsncpy" => STRNCPY.wide();
    "__wcsncpy_chk" => STRNCPY.wide().fortified(3);
    "wcpncpy" => STPNCPY.wide();
    "__wcpncpy_chk" => STPNCPY.wide().fortified(3);
    "wcscat" => STRCAT.wide();
    "__wcscat_chk" => STRCAT.wide().fortified(2);
    "wcsncat" => STRNCAT.wide();
    "__wcsncat_chk" => STRNCAT.wide().fortified(3);
    "wcslcpy" "@GLIBC_2.38" => STRLCPY.wide();
    "__wcslcpy_chk" "@GLIBC_2.38" => STRLCPY.wide().fortified(3);
    "wcslcat" "@GLIBC_2.38" => STRLCAT.wide();
    "__wcslcat_chk" "@GLIBC_2.38" => STRLCAT.wide().fortified(3);

    "strnlen" => BOUNDED_LENGTH;
    "wcslen" => LENGTH.wide();
    "wcsnlen" => BOUNDED_LENGTH.wide();
    "strdup" | "__strdup" | "strrchr" | "rindex" => STRING;
    "wcsdup" | "wcsrchr" => STRING.wide();
    "strndup" | "__strndup" => BOUNDED_STRING;
    "index" | "strchrnul" => FIND_CHARACTER;
    "wcschr" | "wcschrnul" => FIND_CHARACTER.wide();
    "strstr" | "strcasestr" => FIND_STRING;
    "wcsstr" => FIND_STRING.wide();
    "strpbrk" => FIND_ANY_OF;
    "wcspbrk" => FIND_ANY_OF.wide();
    "strspn" | "strcspn" => SPAN;
    "wcsspn" | "wcscspn" => SPAN.wide();
    "strtok" => FIRST_TOKEN;
    "strtok_r" | "__strtok_r" => NEXT_TOKEN;
    "wcstok" => NEXT_TOKEN.wide();
    "strsep" => SEPARATE;
    "strverscmp" => COMPARE_STRINGS;
    "wcscmp" => COMPARE_STRINGS.wide();
    "wcsncmp" => COMPARE_PREFIXES.wide();
    "strcasecmp" => COMPARE_FOLDED;
    "wcscasecmp" => COMPARE_FOLDED.wide();
    "strncasecmp" => COMPARE_FOLDED_PREFIXES;
    "wcsncasecmp" => COMPARE_FOLDED_PREFIXES.wide();
    "strcoll" => TWO_STRINGS;
    "wcscoll" => TWO_STRINGS.wide();

    "atoi" | "atol" | "atoll" => DECIMAL;
    "strtol" | "strtoll" | "strtoul" | "strtoull" | "strtoimax" | "strtoumax" => INTEGER;
    "__isoc23_strtol" "@GLIBC_2.38" | "__isoc23_strtoll" "@GLIBC_2.38" | "__isoc23_strtoimax" "@GLIBC_2.38" => INTEGER;
    "__isoc23_strtoul" "@GLIBC_2.38" | "__isoc23_strtoull" "@GLIBC_2.38" | "__isoc23_strtoumax" "@GLIBC_2.38" => INTEGER;
    "wcstol" | "wcstoll" | "wcstoul" | "wcstoull" => INTEGER.wide();
    "__isoc23_wcstol" "@GLIBC_2.38" | "__isoc23_wcstoll" "@GLIBC_2.38" => INTEGER.wide();
    "__isoc23_wcstoul" "@GLIBC_2.38" | "__isoc23_wcstoull" "@GLIBC_2.38" => INTEGER.wide();
    "atof" | "strtof" | "strtod" | "strtold" => FLOAT;
    "wcstof" | "wcstod" | "wcstold" => FLOAT.wide();

    "strxfrm" => TRANSFORMED;
    "wcsxfrm" => TRANSFORMED.wide();
    "strerror_r" => SECOND_RETURNED_TEXT;
    "__xpg_strerror_r" => SECOND_NAME.named("strerror_r");
    "strftime" => FORMATTED;
    "wcsftime" => FORMATTED.wide();
    "localtime_r" | "gmtime_r" => CALENDAR_TIME;
    "getenv" | "secure_getenv" | "unsetenv" | "perror" => optional_strings::<1>();
    "setenv" => optional_strings::<2>();
    "ctime_r" | "asctime_r" => TIME_TEXT;

    "mbstowcs" => CONVERT.wide();
    "__mbstowcs_chk" => CONVERT.wide().fortified(3);
    "wcstombs" => CONVERT;
    "__wcstombs_chk" => CONVERT.fortified(3);
    "mbsrtowcs" => CONVERT_RESTARTABLY.wide();
    "__mbsrtowcs_chk" => CONVERT_RESTARTABLY.wide().fortified(4);
    "wcsrtombs" => CONVERT_RESTARTABLY;
    "__wcsrtombs_chk" => CONVERT_RESTARTABLY.fortified(4);
    "mbsnrtowcs" => CONVERT_PART.wide();
    "__mbsnrtowcs_chk" => CONVERT_PART.wide().fortified(5);
    "wcsnrtombs" => CONVERT_PART;
    "__wcsnrtombs_chk" => CONVERT_PART.fortified(5);
    "wctomb" => CHARACTER;
    "__wctomb_chk" => CHARACTER.fortified(2);
    "wcrtomb" => CHARACTER_RESTARTABLY;
    "__wcrtomb_chk" => CHARACTER_RESTARTABLY.fortified(3);
}
