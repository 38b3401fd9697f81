//! The shell, tables and progress, in a real terminal.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::shell::Shell;

const ENDLESS: &str =
    "SELECT count(*) FROM range(500000) a, range(900000) b WHERE a.id < b.id - 999999";

/// Bash in a `tmux` of its own, 80 wide and 60 high.
struct Terminal {
    shell: Shell,
}

impl Terminal {
    fn new() -> Self {
        let terminal = Self {
            shell: Shell::new(),
        };
        terminal.tmux("new-session -d -x 80 -y 60 'env PS1=$ bash --norc'");
        terminal.wait_for("$");
        terminal
    }

    fn tmux(&self, command: &str) -> String {
        self.shell
            .output(&format!("LANG=C.UTF-8 tmux -f /dev/null -S tmux {command}"))
    }

    /// Pastes `text` at the cursor.
    fn write(&self, text: &str) {
        self.shell.write("keys", text);
        self.tmux(r"load-buffer keys \; paste-buffer");
    }

    fn press(&self, keys: &str) {
        self.tmux(&format!("send-keys {keys}"));
    }

    /// Enters `line`, and returns the screen once it holds `expected`.
    fn enter(&self, line: &str, expected: &str) -> String {
        self.write(line);
        self.press("Enter");
        self.wait_for(expected)
    }

    /// The screen, once it holds `text`.
    fn wait_for(&self, text: &str) -> String {
        self.wait_until(|screen| screen.contains(text))
    }

    fn wait_for_prompt(&self) {
        self.wait_until(|screen| screen.trim_end().ends_with("fatwood>"));
    }

    fn wait_until(&self, holds: impl Fn(&str) -> bool) -> String {
        let started = Instant::now();
        loop {
            let screen = self.tmux("capture-pane -p");
            if holds(&screen) {
                return screen;
            }
            assert!(started.elapsed() < Duration::from_secs(60), "{screen}");
            thread::sleep(Duration::from_millis(50));
        }
    }

    fn has_colour(&self) -> bool {
        self.tmux("capture-pane -p -e").contains('\x1b')
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.shell.run("tmux -S tmux kill-server");
    }
}

#[test]
#[ignore = "needs tmux"]
fn the_shell_edits_completes_remembers_and_survives_ctrl_c() {
    let terminal = Terminal::new();
    terminal.enter("fatwood sql --table trips=samples/trips.csv", "fatwood>");
    terminal.enter("SELECT count(*) || ';' AS n", " ·");
    let screen = terminal.enter("FROM trips; -- all", " s\n");
    assert!(screen.contains("│ 9;") && terminal.has_colour(), "{screen}");
    terminal.wait_for_prompt();

    for (typed, completed) in [
        ("SELECT regexp_rep", "regexp_replace("),
        ("ci", "(city"),
        (", 'O', '0') FROM 'sam", "'samples/"),
        ("tr", "trips.csv'"),
    ] {
        terminal.write(typed);
        terminal.press("Tab");
        terminal.wait_for(&format!("{completed}\n"));
    }
    terminal.enter(";", "0slo");
    terminal.wait_for_prompt();
    terminal.enter("SELECT cty FROM trips;", "error: unknown column 'cty'");
    terminal.wait_for_prompt();

    terminal.enter(&format!("{ENDLESS};"), " tasks");
    terminal.press("C-c");
    assert!(!terminal.wait_for("cancelled").contains(" tasks"));
    terminal.wait_for_prompt();
    terminal.enter("SELECT 6 * 7;", " 42 │");
    terminal.wait_for_prompt();
    terminal.press("C-d");
    terminal.wait_until(|screen| screen.trim_end().ends_with('$'));

    terminal.enter("clear; fatwood sql; echo code $?", "for more.");
    terminal.wait_for_prompt();
    terminal.press("Up");
    terminal.wait_until(|screen| screen.trim_end().ends_with("fatwood> SELECT 6 * 7;"));
    terminal.press("C-c");
    terminal.wait_for_prompt();
    terminal.enter(".quit", "code 0");
}

#[test]
#[ignore = "needs tmux"]
fn an_unoptimised_build_says_so_once_and_only_on_a_terminal() {
    const NOTE: &str = "unoptimised and slow";
    let terminal = Terminal::new();
    let command = "fatwood sql 'SELECT 1; SELECT 6 * 7'";
    let screen = terminal.enter(command, " 42 │");
    let is_unoptimised = env!("FATWOOD_OPT_LEVEL") == "0";
    assert_eq!(screen.matches(NOTE).count(), usize::from(is_unoptimised));
    assert!(
        !terminal
            .shell
            .output(&format!("{command} 2>&1"))
            .contains(NOTE)
    );
}

#[test]
#[ignore = "needs tmux"]
fn the_shell_reads_a_script_into_a_file() {
    let terminal = Terminal::new();
    terminal
        .shell
        .write("job.sql", "SELECT 1 AS a;\nSELECT 2 AS b;\nSELECT nope");
    terminal.enter("HOME=$PWD fatwood sql", "fatwood>");
    terminal.enter(".output rows.csv", ".output rows.csv");
    terminal.wait_for_prompt();
    terminal.enter(".read ~/job.sql", "3 | SELECT nope");
    terminal.wait_for_prompt();
    assert_eq!(terminal.shell.output("cat rows.csv"), "a\n1\nb\n2\n");

    terminal.enter(".output", "> .output\n");
    terminal.wait_for_prompt();
    terminal.enter("DESCRIBE FUNCTION left;", "left(text, length)");
    terminal.enter(".help UCASE", "The text in capitals.");
    terminal.enter(".help uper", "the nearest names are upper");
}

#[test]
#[ignore = "needs tmux"]
fn progress_shows_its_figures_and_leaves_no_trace() {
    let terminal = Terminal::new();
    terminal.shell.output("(echo n; seq 900000) > n.csv");
    let line =
        "clear; fatwood run n.csv --split-size 10kB then exec 'sleep 0.2' then count; echo code $?";
    let screen = terminal.enter(line, " left");
    assert!(
        ["stage 0: scan csv 'n.csv'", " tasks · ", "B at ", "B/s · "]
            .iter()
            .all(|part| screen.contains(part)),
        "{screen}"
    );
    terminal.press("C-c");
    let screen = terminal.wait_for("code 130");
    assert!(
        !screen.contains(" tasks") && !screen.contains("stage 0"),
        "{screen}"
    );
}

#[test]
#[ignore = "needs tmux"]
fn a_long_wide_result_fits_and_a_histogram_has_bars() {
    let terminal = Terminal::new();
    terminal.shell.write(
        "wide.sql",
        "SELECT id, repeat('語', 90) AS text, '\\u001b[31m' AS red FROM range(1000)",
    );
    let screen = terminal.enter(
        "clear; NO_COLOR=1 fatwood sql -f wide.sql",
        "1,000 rows, 960 left out",
    );
    let rows: Vec<&str> = screen
        .lines()
        .filter(|line| line.starts_with('│'))
        .collect();
    assert_eq!(rows.len(), 43, "{screen}");
    assert!(rows.iter().all(|row| row.ends_with('│')), "{screen}");
    assert!(!terminal.has_colour(), "{screen}");
    assert!(rows[21].contains(" 19 │"), "{screen}");
    assert!(rows[22].contains('⋮'), "{screen}");
    assert!(rows[42].contains(" 999 │ 語"), "{screen}");

    let screen = terminal.enter(
        "clear; fatwood run samples then histogram km --bins 5",
        "5 rows",
    );
    assert!(
        screen.contains(&format!("3 │ {} │", "█".repeat(40)))
            && screen.contains(&format!("1 │ {}▍", "█".repeat(13))),
        "{screen}"
    );
}
