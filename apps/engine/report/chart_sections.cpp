#include "shoal/engine/report/chart_sections.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "shoal/engine/report/frame.h"
#include "shoal/engine/report/line_chart.h"
#include "shoal/engine/report/load_map.h"

namespace shoal::report {
namespace {

using Runs = std::vector<RunHistory>;
using Curves = std::vector<const Curve*>;

constexpr std::string_view kTables = "tables.";
constexpr std::string_view kLayers = "layers.";

// A table or a layer, with the last parts of its figures' names.
struct Owner {
  std::string name;
  std::vector<std::string> figures;
};

Curves curves_of(const Runs& runs, const std::string& split, const std::string& figure) {
  Curves curves;
  for (const RunHistory& run : runs) {
    curves.push_back(run.curve(split, figure));
  }
  return curves;
}

bool any_has_points(const Curves& curves, Index least) {
  return std::ranges::any_of(
      curves, [&](const Curve* curve) { return curve != nullptr && count_of(curve->stretches()) >= least; });
}

bool is_always_zero(const Curve* curve) {
  return curve == nullptr || std::ranges::all_of(curve->stretches(), [](const Curve::Stretch& stretch) {
           return stretch.low == 0 && stretch.high == 0;
         });
}

Html chart_if_any(std::string_view title, const Curves& curves, Scale scale) {
  return any_has_points(curves, 1) ? line_chart(title, curves, scale) : Html();
}

Scale scale_of(std::string_view figure) {
  if (figure == "rows") {
    return Scale::from_zero;
  }
  return figure.ends_with("loss") ? Scale::logarithmic_if_wide : Scale::fitted;
}

Html in_grid(const Html& charts) {
  return charts.empty() ? Html() : Html().add("<div class=\"charts\">\n{}</div>\n", charts);
}

// Of the figures that are named PREFIX.OWNER.FIGURE. An owner's name may have dots. The loads of single
// experts, which end in a number, are left to the maps.
std::vector<Owner> owners_of(const Runs& runs, std::string_view prefix) {
  std::vector<Owner> owners;
  for (const std::string& name : figures_of(runs, "train")) {
    const std::size_t dot = name.rfind('.');
    if (!name.starts_with(prefix) || dot < prefix.size() || name.find_last_not_of("0123456789") == dot) {
      continue;
    }
    const std::string owner_name = name.substr(prefix.size(), dot - prefix.size());
    auto owner = std::ranges::find(owners, owner_name, &Owner::name);
    if (owner == owners.end()) {
      owner = owners.insert(owner, {owner_name, {}});
    }
    owner->figures.push_back(name.substr(dot + 1));
  }
  return owners;
}

// Adds the owner's figures to `charts`, but only names those that never leave 0.
Html with_figures(Html charts, const Runs& runs, std::string_view prefix, const Owner& owner) {
  std::vector<std::string> zeros;
  for (const std::string& figure : owner.figures) {
    const Curves curves = curves_of(runs, "train", fmt::format("{}{}.{}", prefix, owner.name, figure));
    if (!std::ranges::all_of(curves, is_always_zero)) {
      charts.add("{}", line_chart(figure, curves, scale_of(figure)));
    } else if (any_has_points(curves, 1)) {
      zeros.push_back(figure);
    }
  }
  Html html = in_grid(charts);
  if (!zeros.empty()) {
    html.add("<p>Always 0: {}.</p>\n", fmt::to_string(fmt::join(zeros, ", ")));
  }
  return html;
}

// The first steps' fall, or one spike, would flatten the part in which runs differ.
Html loss_close_up(const Runs& runs) {
  constexpr Index kFewestPoints = 20;
  const Curves losses = curves_of(runs, "train", "loss");
  if (!any_has_points(losses, kFewestPoints)) {
    return {};
  }
  Index first_step = 0;
  for (const Curve* loss : losses) {
    first_step = std::max(first_step, loss == nullptr ? 0 : loss->stretches().back().first_step / 2);
  }
  std::vector<Curve> tails(losses.size());
  Curves shown;
  for (std::size_t run = 0; run < losses.size(); ++run) {
    tails[run] = losses[run] == nullptr ? Curve() : losses[run]->means_from(first_step);
    shown.push_back(tails[run].stretches().empty() ? nullptr : &tails[run]);
  }
  return any_has_points(shown, 2) ? line_chart("loss, second half", shown, Scale::fitted, first_step)
                                  : Html();
}

Html load_maps(const Runs& runs, const std::string& layer) {
  Html maps;
  for (Index run = 0; run < count_of(runs); ++run) {
    Curves shares;
    while (const Curve* share =
               runs[run].curve("train", fmt::format("{}{}.load.{}", kLayers, layer, shares.size()))) {
      shares.push_back(share);
    }
    if (!shares.empty()) {
      maps.add("{}", load_map(shares, run_label(run, runs[run].name)));
    }
  }
  return maps;
}

}  // namespace

Html training_charts(const Runs& runs) {
  Html charts;
  for (const std::string& name : figures_of(runs, "train")) {
    if (!name.starts_with(kTables) && !name.starts_with(kLayers)) {
      charts.add("{}", chart_if_any(name, curves_of(runs, "train", name), scale_of(name)));
    }
    if (name == "loss") {
      charts.add("{}", loss_close_up(runs));
    }
  }
  Curves throughputs;
  for (const RunHistory& run : runs) {
    throughputs.push_back(run.throughput.stretches().empty() ? nullptr : &run.throughput);
  }
  return in_grid(charts.add("{}", chart_if_any("samples per second", throughputs, Scale::from_zero)));
}

Html evaluation_charts(const Runs& runs, const std::string& split) {
  Html charts;
  for (const std::string& name : figures_of(runs, split)) {
    // A single point is in the table of results.
    if (const Curves curves = curves_of(runs, split, name); any_has_points(curves, 2)) {
      charts.add("{}", line_chart(name, curves, scale_of(name)));
    }
  }
  return in_grid(charts);
}

Html table_charts(const Runs& runs) {
  std::vector<Owner> tables = owners_of(runs, kTables);
  if (tables.size() == 1) {
    return Html().add("<h3>{}</h3>{}", tables.front().name, with_figures({}, runs, kTables, tables.front()));
  }
  Html growth;
  Html details;
  for (Owner& table : tables) {
    const Curves rows = curves_of(runs, "train", fmt::format("{}{}.rows", kTables, table.name));
    growth.add("{}", chart_if_any("rows of " + table.name, rows, scale_of("rows")));
    std::erase(table.figures, "rows");
    if (!table.figures.empty()) {
      details.add("<details><summary>More of <b>{}</b></summary>{}</details>\n", table.name,
                  with_figures({}, runs, kTables, table));
    }
  }
  return in_grid(growth).add("{}", details);
}

Html expert_charts(const Runs& runs) {
  Html html;
  for (const Owner& layer : owners_of(runs, kLayers)) {
    html.add("<h3>{}</h3>{}", layer.name, with_figures(load_maps(runs, layer.name), runs, kLayers, layer));
  }
  return html.empty() ? html : load_map_key().add("{}", html);
}

}  // namespace shoal::report
