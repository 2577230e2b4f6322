#include "shoal/engine/report/report.h"

#include "shoal/engine/report/chart_sections.h"
#include "shoal/engine/report/frame.h"
#include "shoal/engine/report/page_script.h"
#include "shoal/engine/report/page_style.h"
#include "shoal/engine/report/table_sections.h"
#include "shoal/framework/error.h"
#include "shoal/io/durable_file.h"

namespace shoal {
namespace report {
namespace {

Html head_of(const std::vector<RunHistory>& runs) {
  const std::string others = runs.size() > 1 ? fmt::format(" and {} more", runs.size() - 1) : "";
  return Html().add(R"(<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>{}{} · Shoal</title>
<style>{}</style>)",
                    runs.front().name, others, Html::verbatim(kPageStyle));
}

Html legend_of(const std::vector<RunHistory>& runs) {
  Html html;
  for (Index run = 0; run < count_of(runs); ++run) {
    html.add("{}", run_label(run, runs[run].name));
  }
  return html;
}

Html sections_of(const std::vector<RunHistory>& runs) {
  Html html;
  const auto add_section = [&](std::string_view title, const Html& contents) {
    if (!contents.empty()) {
      html.add("<section><h2>{}</h2>\n{}</section>\n", title, contents);
    }
  };
  add_section("Results", progress_table(runs).add("{}{}", results_table(runs, "test"),
                                                  results_table(runs, "validation")));
  add_section("Differences", differences_table(runs));
  add_section("Training", training_charts(runs));
  add_section("Validation", evaluation_charts(runs, "validation"));
  add_section("Test", evaluation_charts(runs, "test"));
  add_section("Tables", table_charts(runs));
  add_section("Experts", expert_charts(runs));
  add_section("Jobs", job_texts(runs));
  return html.add(
      "<p>Charts run along the steps. A long curve is drawn as the means of short stretches, in a band that "
      "reaches their lowest and highest values.</p>\n");
}

Html page_of(const std::vector<RunHistory>& runs) {
  return Html().add(R"(<!doctype html>
<html lang="en"><head>
{}
</head><body>
<nav><h1>Shoal</h1>{}</nav>
<main>
{}</main>
<div id="reading" hidden></div>
<script>{}</script>
</body></html>
)",
                    head_of(runs), legend_of(runs), sections_of(runs), Html::verbatim(kPageScript));
}

}  // namespace
}  // namespace report

void write_report(const std::vector<std::filesystem::path>& folders, const std::filesystem::path& file) {
  // A slip of the hand must not put the page in the place of a log or a job.
  require(file.extension() == ".html" || file.extension() == ".htm", "--out {}: the name must end in .html",
          file.string());
  DraftFile draft(file);
  const report::Html page = report::page_of(report::read_runs(folders));
  AppendFile(draft.path()).append(page.markup());
  draft.commit();
}

}  // namespace shoal
