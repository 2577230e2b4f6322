#include "shoal/engine/report/table_sections.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

#include "shoal/engine/merit.h"
#include "shoal/engine/report/frame.h"
#include "shoal/engine/report/job_differences.h"

namespace shoal::report {
namespace {

using Runs = std::vector<RunHistory>;

constexpr const char* kNothing = "–";

std::string with_commas(Index number) {
  std::string digits = std::to_string(number);
  const Index sign = number < 0 ? 1 : 0;
  for (Index place = count_of(digits) - 3; place > sign; place -= 3) {
    digits.insert(static_cast<std::size_t>(place), 1, ',');
  }
  return digits;
}

std::string format_number(double value) {
  const double size = std::abs(value);
  if (!std::isfinite(value)) {
    return kNothing;
  }
  if (size >= 1e3 && size < 1e15) {
    return with_commas(std::llround(value));
  }
  const bool suits_decimals = size == 0 || (size >= 1e-3 && size < 1e3);
  return suits_decimals ? fmt::format("{:.4f}", value) : fmt::format("{:.3e}", value);
}

std::string format_time(double unix_seconds) {
  constexpr double kYear10000 = 253402300800;
  if (!(unix_seconds >= 0 && unix_seconds < kYear10000)) {
    return kNothing;
  }
  const auto seconds = static_cast<std::time_t>(unix_seconds);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%F %T UTC", gmtime_r(&seconds, &parts));
  return text.data();
}

Html table_of(const Html& head, const Html& rows) {
  return Html().add(
      "<div class=\"sheet\"><table><thead><tr>{}</tr></thead><tbody>\n{}</tbody></table></div>\n", head,
      rows);
}

Html row_of(const Runs& runs, Index run, const Html& cells) {
  return Html().add("<tr><th>{}</th>{}</tr>\n", run_label(run, runs[run].name), cells);
}

// Whether some run is worse, and none is better.
bool is_best(const Runs& runs, const std::string& split, const std::string& metric, double value) {
  const double merit = merit_of(metric, value);
  bool beats_some = false;
  for (const RunHistory& run : runs) {
    if (const RunHistory::Split* found = run.split(split)) {
      const double other = merit_of(metric, found->result.value_of(metric));
      if (other > merit) {
        return false;
      }
      beats_some = beats_some || merit > other;
    }
  }
  return beats_some;
}

}  // namespace

Html progress_table(const Runs& runs) {
  Html rows;
  for (Index i = 0; i < count_of(runs); ++i) {
    const RunHistory& run = runs[i];
    const LogLine last = run.split("train") != nullptr ? run.split("train")->result : LogLine();
    Html cells;
    cells.add("<td>{}</td>", with_commas(last.step));
    cells.add("<td>{}</td>", format_number(last.value_of("loss")));
    cells.add("<td>{}</td>", format_number(run.median_throughput));
    cells.add("<td>{}</td>", run.checkpoint_step ? with_commas(*run.checkpoint_step) : kNothing);
    cells.add("<td>{}</td>", format_time(run.last_time));
    rows.add("{}", row_of(runs, i, cells));
  }
  Html head;
  for (const char* title : {"run", "step", "loss", "median samples/s", "latest checkpoint", "last line"}) {
    head.add("<th>{}</th>", title);
  }
  return table_of(head, rows);
}

Html results_table(const Runs& runs, const std::string& split) {
  const std::vector<std::string> metrics = figures_of(runs, split);
  Html rows;
  for (Index run = 0; run < count_of(runs); ++run) {
    const RunHistory::Split* found = runs[run].split(split);
    if (found == nullptr) {
      continue;
    }
    Html cells;
    cells.add("<td>{}</td>", with_commas(found->result.step));
    for (const std::string& metric : metrics) {
      const double value = found->result.value_of(metric);
      if (is_best(runs, split, metric, value)) {
        cells.add("<td><strong>{}</strong></td>", format_number(value));
      } else {
        cells.add("<td>{}</td>", format_number(value));
      }
    }
    rows.add("{}", row_of(runs, run, cells));
  }
  Html head;
  head.add("<th>{}</th><th>step</th>", split);
  for (const std::string& metric : metrics) {
    head.add("<th>{}</th>", metric);
  }
  return rows.empty() ? rows : table_of(head, rows);
}

Html differences_table(const Runs& runs) {
  if (runs.size() < 2) {
    return {};
  }
  Html head;
  Html notes;
  std::vector<std::string> jobs;
  head.add("<th>key</th>");
  for (Index run = 0; run < count_of(runs); ++run) {
    if (runs[run].checkpoint_step) {
      jobs.push_back(runs[run].job);
      head.add("<th>{}</th>", run_label(run, runs[run].name));
    } else {
      notes.add("<p>The job of <b>{}</b> is not known: {}.</p>\n", runs[run].name,
                runs[run].checkpoint_obstacle);
    }
  }
  Html rows;
  for (const JobDifference& difference : job_differences(jobs)) {
    rows.add("<tr><th>{}</th>", difference.key);
    for (const std::string& value : difference.values) {
      rows.add("<td>{}</td>", value.empty() ? kNothing : value);
    }
    rows.add("</tr>\n");
  }
  if (!rows.empty()) {
    return Html().add("<div class=\"keys\">{}</div>{}", table_of(head, rows), notes);
  }
  return jobs.size() < 2 ? notes : Html().add("<p>The jobs are the same.</p>{}", notes);
}

Html job_texts(const Runs& runs) {
  Html html;
  for (Index run = 0; run < count_of(runs); ++run) {
    const Html label = run_label(run, runs[run].name);
    if (runs[run].checkpoint_step) {
      html.add("<details><summary>{}</summary><pre>{}</pre></details>\n", label, runs[run].job);
    } else {
      html.add("<p>{}: {}.</p>\n", label, runs[run].checkpoint_obstacle);
    }
  }
  return html;
}

}  // namespace shoal::report
