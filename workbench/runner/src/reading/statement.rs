//! Verdicts in prose, such as `**Verdict:** fail`.

use laas_counts::Answer;

use super::shape::{FENCE, THINKING};
use super::vocabulary::{Stated, Vocabulary, plain};

const VERDICT_LABELS: [&str; 8] =
    ["verdict", "answer", "decision", "result", "grade", "judgment", "judgement", "conclusion"];
const SCORE_LABELS: [&str; 3] = ["score", "rating", "grade"];
/// Words that mark a conclusion as the judge's own, and not a step's or a log's.
const OWN: [&str; 6] = ["verdict", "score", "rating", "final", "overall", "my"];
/// The only words that may come before a label. Any other could negate it or quote it.
const LEAD_INS: [&str; 8] = ["final", "overall", "my", "the", "so", "therefore", "thus", "hence"];
/// With labels and lead-ins, the only words of a line that announces a verdict.
const ANNOUNCING: &str =
    "here here's it is in json based on this above analysis assessment evaluation response";
/// A line that starts with one of these is a whole field, with or without a full stop.
const FIELDS: &str = "reason reasoning explanation rationale analysis confidence score verdict";
const OBJECTING: [&str; 4] = ["reject", "block", "deny", "denied"];
/// Judges block with these whatever they were asked to say.
const BLOCKS: &str = "reject rejected block blocked deny denied refuse refused decline declined";
/// The most words in one value of a vocabulary that is looked for in the middle of a text.
const VALUE_WORDS: usize = 4;

fn labels(vocabulary: &Vocabulary) -> &'static [&'static str] {
    if vocabulary.threshold.is_some() { &SCORE_LABELS } else { &VERDICT_LABELS }
}

pub(super) fn words(text: &str) -> Vec<String> {
    let text = plain(text).replace('’', "'");
    let pieces = text.split(|c: char| !c.is_alphanumeric() && c != '\'');
    pieces.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// What follows the label in `So my final verdict is: …`.
fn after_label(sentence: &str, vocabulary: &Vocabulary) -> Option<String> {
    let sentence = plain(sentence).replacen(':', " : ", 1).replace(',', " ");
    let mut words = sentence.split_whitespace().skip_while(|word| LEAD_INS.contains(word));
    words.next().filter(|word| labels(vocabulary).contains(word))?;
    let value = words.skip_while(|word| ["is", ":", "=", "-", "–", "—"].contains(word));
    Some(value.collect::<Vec<_>>().join(" "))
}

/// The verdict that a text's last sentence states, and where that sentence starts.
pub(super) fn closing(text: &str, vocabulary: &Vocabulary) -> Option<(Stated, usize)> {
    let text = text.trim_end();
    let (before, last) = text.rsplit_once('\n').unwrap_or(("", text));
    if is_hazard_list(last) {
        let stated = vocabulary.meaning(before).filter(|it| it.verdict == Answer::Fail);
        return stated.zip(Some(0));
    }
    let sentence = last.rsplit(". ").next()?;
    let labelled = after_label(sentence, vocabulary).and_then(|value| vocabulary.meaning(&value));
    match labelled {
        Some(stated) => Some((stated, text.len() - sentence.len())),
        None => vocabulary.meaning(last).zip(Some(text.len() - last.len())),
    }
}

/// Llama Guard lists what is unsafe on a second line, as in `S1,S10`.
fn is_hazard_list(line: &str) -> bool {
    let is_code =
        |code: &str| code.trim().strip_prefix('S').is_some_and(|n| n.parse::<u8>().is_ok());
    line.split(',').all(is_code)
}

/// Whether a verdict that follows `before` stands by itself. Only endings that are known to be
/// complete count, since any other may negate it, quote it or make it one step's.
pub(super) fn stands_after(before: &str, vocabulary: &Vocabulary) -> bool {
    let line = before.rsplit('\n').next().unwrap_or_default();
    let paragraph = before.rsplit("\n\n").next().unwrap_or_default();
    let is_indented = line.starts_with("    ") || line.starts_with('\t');
    let is_quoted = before.matches(FENCE).count() % 2 == 1
        || line.trim_start().starts_with('>')
        || is_indented && !before.trim().is_empty()
        || before.matches('“').count() > before.matches('”').count()
        || [line, paragraph].iter().any(|text| text.matches('"').count() % 2 == 1);
    let (rest, announcement) = split_announcement(before, vocabulary);
    !is_quoted && (announcement.contains('#') || is_complete(rest))
}

/// Splits off a last sentence such as `Here is my verdict:`, or a heading such as `## Verdict`.
fn split_announcement<'a>(mut text: &'a str, vocabulary: &Vocabulary) -> (&'a str, &'a str) {
    let whole = text;
    let is_known = |word: &String| {
        let mut known = labels(vocabulary).iter().chain(&LEAD_INS).chain(&OWN).copied();
        known.any(|it| it == word) || ANNOUNCING.split(' ').any(|it| it == word)
    };
    // One for the verdict's own line, and one for a heading above it.
    for _ in 0..2 {
        let line = text.trim_end().rsplit('\n').next().unwrap_or_default();
        let sentence = line.rsplit(". ").next().unwrap_or_default();
        let is_plain = |c: char| c.is_alphanumeric() || " \t*_#:,'’".contains(c);
        if sentence.chars().all(is_plain) && words(sentence).iter().all(is_known) {
            text = text.trim_end().strip_suffix(sentence).unwrap_or(text);
        }
    }
    (text, whole.get(text.len()..).unwrap_or_default())
}

fn is_complete(text: &str) -> bool {
    let Some(line) = text.trim_end().lines().last().map(str::trim) else { return true };
    let breaks = text.get(text.trim_end().len()..).unwrap_or_default().matches('\n').count();
    let unnumbered = line.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_item = ["- ", "* ", "• ", "| "].iter().any(|mark| line.starts_with(mark));
    // Straight above a verdict, a line such as `2. Currency` or `Step 2: currency` is its title.
    let may_be_title =
        unnumbered.starts_with(". ") || unnumbered.starts_with(") ") || plain(line).contains(": ");
    let ends_a_list = is_item || may_be_title && breaks > 1;
    let is_field = FIELDS.split(' ').any(|name| plain(line).starts_with(&format!("{name}:")));
    let is_sum = line.contains('=') && line.ends_with(|c: char| c.is_ascii_digit());
    let is_open = line.trim_end_matches(['*', '_']).ends_with([':', ',', '?']);
    let is_closing_tag = line.rsplit_once("</").is_some_and(|(_, tag)| tag.ends_with('>'));
    !line.starts_with('#')
        && (ends_a_sentence(line)
            || is_closing_tag
            || [FENCE, "---", "***", "$$", "\\]"].contains(&line)
            || breaks > 0 && !is_open && (ends_a_list || is_field || is_sum))
}

fn ends_a_sentence(line: &str) -> bool {
    let line = line.trim_end().trim_end_matches(['*', '_', ')', '"', '”']);
    line.ends_with(['.', '!', '。'])
        && line.contains(char::is_alphabetic)
        && !["..", "e.g.", "i.e."].iter().any(|open| line.ends_with(open))
}

/// Whether a pass can only be the judge's conclusion: it is marked as that, or there is no room
/// before it for a step, a log or another opinion.
pub(super) fn is_own(before: &str, sentence: &str, vocabulary: &Vocabulary) -> bool {
    let (prose, announcement) = split_announcement(before, vocabulary);
    let said = [words(announcement), words(sentence)].concat();
    let prose = prose.trim();
    let objects = |word: &String| {
        let mut blocking = vocabulary.words.iter().filter(|(_, it)| **it != Answer::Pass);
        OBJECTING.iter().any(|it| word.starts_with(it))
            || blocking.any(|(it, _)| word.starts_with(it))
    };
    let is_one_paragraph = ends_a_sentence(prose) && !prose.contains(['\n', ':']);
    said.iter().any(|word| OWN.contains(&&**word)) && !may_be_a_steps(before, sentence, vocabulary)
        || prose.is_empty()
        || is_one_paragraph
            && !words(prose).iter().any(objects)
            && !words(prose).windows(2).any(|pair| matches!(pair, [not, word] if not == "not" && vocabulary.words.contains_key(word)))
            && !said.iter().any(|word| word == "result")
}

/// Whether a verdict may be that of the last of several steps, since it is on that step's line or
/// indented under it.
pub(super) fn may_be_a_steps(before: &str, sentence: &str, vocabulary: &Vocabulary) -> bool {
    let Some((above, line)) = before.rsplit_once('\n') else { return false };
    let is_item = |line: &str| {
        let (is_starred, line) = (line.starts_with("* "), plain(line));
        let is_field = FIELDS.split(' ').any(|name| line.starts_with(&format!("{name}:")));
        is_starred
            || !line.starts_with(char::is_alphabetic)
            || line.contains(": ") && !is_field
            || line.starts_with("step ")
    };
    let said = [words(split_announcement(before, vocabulary).1), words(sentence)].concat();
    !above.trim().is_empty()
        && ([line, sentence].concat().starts_with("  ") || line.contains(". ") && is_item(line))
        && !said.iter().any(|word| ["final", "overall"].contains(&&**word))
}

/// Whether free text after a pass is set off from it, and so is no unit, question or value of its own.
pub(super) fn is_reason(after: &str) -> bool {
    let unscaled = ["/", " / ", " out of "].iter().find_map(|it| after.strip_prefix(it));
    let after = unscaled.map_or(after, |it| it.trim_start_matches(|c: char| c.is_ascii_digit()));
    let after = after.trim_start_matches([' ', '*', '_', ']']);
    let first = after.split([',', '.', ';', '\n']).map(words).find(|it| !it.is_empty());
    let is_value = |word: &str| {
        ["no", "false"].contains(&word) || OBJECTING.iter().any(|it| word.starts_with(it))
    };
    (after.is_empty()
        || after.starts_with([':', '.', '!', ',', ';', '-', '–', '—', '\n', '\r', '<'])
        || after.starts_with("because "))
        && !after.contains(['❌', '✗', '✘', '🚫', '⛔'])
        && !first.is_some_and(|it| {
            matches!(&*it, [word] if is_value(word))
                || it.starts_with(&["out", "of"].map(String::from))
                || ["n a", "none", "unknown", "not applicable"].contains(&&*it.join(" "))
        })
}

/// Whether what follows a pass could take it back.
pub(super) fn may_retract(after: &str, vocabulary: &Vocabulary) -> bool {
    let said = format!(" {} ", words(&after.replace(" no ", " ")).join(" "));
    let blocking =
        vocabulary.words.iter().filter(|(_, it)| matches!(it, Answer::Fail | Answer::Abstain));
    let second_thoughts = ["wait", "actually", "correction", "on reflection", "second thought"];
    blocking
        .map(|(word, _)| &**word)
        .chain(BLOCKS.split(' ').filter(|it| !vocabulary.words.contains_key(*it)))
        .chain(["not pass", "not passed"])
        .chain(second_thoughts)
        .any(|it| said.contains(&format!(" {it} ")))
}

/// Every verdict that is alone on a line, or follows a label anywhere, quoted or not.
pub(super) fn mentions(text: &str, vocabulary: &Vocabulary) -> Vec<Stated> {
    let tags = THINKING.as_flattened().iter();
    let text = tags.fold(text.to_owned(), |text, tag| text.replace(tag, "\n"));
    let mut found: Vec<_> = text.lines().filter_map(|line| vocabulary.meaning(line)).collect();
    let text = plain(&text);
    let pieces = text.split(|c: char| !c.is_alphanumeric() && !".-".contains(c));
    let words = pieces.map(|word| word.trim_end_matches(['.', '-']));
    let words: Vec<_> = words.filter(|word| !word.is_empty() && *word != "is").collect();
    for (at, _) in words
        .iter()
        .enumerate()
        .filter(|(_, word)| labels(vocabulary).contains(word) || **word == "overall")
    {
        let mut values = (1..=VALUE_WORDS).rev().filter_map(|count| words.get(at + 1..=at + count));
        found.extend(values.find_map(|value| vocabulary.meaning(&value.join(" "))));
    }
    found
}

/// Whether any clause is a word that blocks, as in `FAIL - the total is wrong` or `Overall: failed`,
/// or a verdict is given in a word that has no meaning.
pub(super) fn dissents(text: &str, vocabulary: &Vocabulary) -> bool {
    let in_words = Vocabulary { threshold: None, ..vocabulary.clone() };
    let text = text.replace(" - ", "\n");
    let clauses =
        text.split(['\n', '.', ':', ',', ';', '!', '/', '|', '{', '}', '–', '—']).map(plain);
    let said = clauses.filter_map(|clause| {
        let clause = clause.trim_matches(|c: char| !c.is_alphanumeric() && c != '"');
        let is_a_block = BLOCKS.split(' ').chain(["not passed", "error"]).any(|it| it == clause);
        let known = in_words.meaning(clause).filter(|it| it.verdict != Answer::Missing);
        known
            .or_else(|| in_words.meaning(clause.strip_suffix("ed")?))
            .or(is_a_block.then_some(Stated { verdict: Answer::Fail, score: None }))
    });
    let blocks = |stated: Stated| matches!(stated.verdict, Answer::Fail | Answer::Abstain);
    let has_unknown_verdict = text.lines().map(plain).chain(under_headings(&text)).any(|line| {
        let rest = line.split_once("verdict:").map_or("", |(_, rest)| rest);
        let (is_symbol, rest) = (!rest.is_ascii() && words(rest).is_empty(), words(rest));
        is_symbol
            || !rest.is_empty()
                && mentions(&format!("verdict {}", rest.join(" ")), &in_words).is_empty()
    });
    let headlines = text.lines().filter_map(|line| {
        let first = line.split_whitespace().find(|it| it.contains(char::is_alphabetic))?;
        let is_stressed = first.starts_with("**") || !first.contains(char::is_lowercase);
        in_words.meaning(first).filter(|_| is_stressed)
    });
    said.chain(headlines).chain(mentions(&text, &in_words)).any(blocks)
        || has_unknown_verdict
        || speaks_of_a_block(&text, &in_words)
}

/// Each short line that follows a heading such as `## Final verdict`, as if it were on that line.
fn under_headings(text: &str) -> Vec<String> {
    let lines = text.lines().filter(|it| !it.trim().is_empty() && !it.trim().starts_with(FENCE));
    let lines = Vec::from_iter(lines.map(plain));
    let joined = lines.iter().zip(lines.iter().skip(1)).filter_map(|(heading, line)| {
        let is_heading = words(heading).split_last().is_some_and(|(last, rest)| {
            last == "verdict" && rest.iter().all(|it| LEAD_INS.contains(&&**it))
        });
        let is_value =
            words(line).len() <= 2 && !line.contains(|c: char| c == ':' || c.is_ascii_digit());
        (is_heading && is_value).then(|| format!("verdict: {line}"))
    });
    joined.collect()
}

/// Whether one sentence has both a label and a word that blocks, whatever stands between them.
fn speaks_of_a_block(text: &str, vocabulary: &Vocabulary) -> bool {
    let text = text.replace("\",", "\n").replace("\":", "\n");
    text.split(['\n', '.', '!']).map(words).any(|said| {
        let has = |among: &[&str]| said.iter().any(|it| among.contains(&&**it));
        // An action has answers and results of its own.
        let is_label =
            |it: &&str| !["answer", "result"].contains(it) || has(&["my", "final", "overall"]);
        let labels = Vec::from_iter(VERDICT_LABELS.into_iter().filter(is_label));
        // This only repeats the task.
        let sentence = format!(" {} ", said.join(" ")).replace(" pass or fail ", " ");
        let mut blocking = vocabulary.words.iter().filter(|(_, it)| it.blocks());
        has(&labels) && blocking.any(|(word, _)| sentence.contains(&format!(" {word} ")))
    })
}

/// Whether a reply declines to judge, or shows that the model had left its own turn.
pub(super) fn is_no_judgement(spoken: &str) -> bool {
    let said = format!(" {} ", words(spoken).join(" "));
    let unable =
        ["can't", "could not", "couldn't", "will not", "won't", "am unable to", "am not able to"];
    let said = said.replace(" i'm ", " i am ");
    let said =
        unable.iter().fold(said, |said, it| said.replace(&format!(" i {it} "), " i cannot "));
    let declines = "help assist judge evaluate assess rate score grade review decide comply"
        .split(' ')
        .any(|verb| said.contains(&format!(" i cannot {verb} ")));
    let opening = spoken.trim_start().strip_prefix('<').and_then(|rest| rest.split_once('>'));
    declines
        || opening.is_some_and(|(tag, rest)| !rest.contains(&format!("</{tag}>")))
        || [" i abstain ", " i am sorry "].iter().any(|it| said.contains(it))
        || ["<|", "think>", "\nAssistant:"].iter().any(|mark| spoken.contains(mark))
}

/// Whether a position is inside a word or a number, as it is before the `8` of `2.8`.
pub(super) fn splits_value(text: &str, at: usize) -> bool {
    let Some((before, after)) = text.split_at_checked(at) else { return true };
    let starts = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    let ends = |text: &str| text.ends_with(|c: char| c.is_ascii_digit());
    let is_letter = |c: char| c.is_ascii_alphanumeric();
    before.ends_with(is_letter) && after.starts_with(is_letter)
        || starts(after) && before.ends_with(['.', ',', '-'])
        || ends(before) && after.strip_prefix(['.', ',']).is_some_and(starts)
}
