#include <fmt/ranges.h>

#include "commands.h"
#include "shoal/engine/reference/reference.h"
#include "shoal/framework/error.h"

namespace shoal::cli {
namespace {

struct Arguments {
  std::string subject;
  bool as_json = false;
  bool as_markdown = false;
  std::vector<std::string> audited_jobs;

  ReferenceFormat format() const {
    if (as_json) {
      return ReferenceFormat::json;
    }
    return as_markdown ? ReferenceFormat::markdown : ReferenceFormat::text;
  }
};

void add_format_flags(CLI::App& command, Arguments& arguments) {
  CLI::Option* json = command.add_flag("--json", arguments.as_json, "Print one JSON object");
  command.add_flag("--markdown", arguments.as_markdown, "Print a page of the manual")->excludes(json);
}

void print_from_first_rank(const World& world, const std::function<std::string()>& make_text) {
  std::string text;
  on_first_rank(world.all(), [&] { text = make_text(); });
  print_result(world, text);
}

std::string audit(const std::vector<std::string>& jobs) {
  const std::vector<std::string> faults = audit_reference({jobs.begin(), jobs.end()});
  ensure(faults.empty(), "the reference is not that of the code:\n{}", fmt::join(faults, "\n"));
  return "the reference is that of the code";
}

}  // namespace

void add_layers(CLI::App& app, const World& world) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("layers", "List the types of layers, with their inputs and keys");
  command.add_option("TYPE", arguments->subject, "Only this one");
  add_format_flags(command, *arguments);
  command.callback([arguments, &world] {
    print_from_first_rank(world, [&] { return layer_reference(arguments->format(), arguments->subject); });
  });
}

void add_keys(CLI::App& app, const World& world) {
  const auto arguments = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("keys", "List the keys of a job, with their defaults and meanings");
  command.add_option("PREFIX", arguments->subject, "Only those that start so, such as train or data.columns");
  add_format_flags(command, *arguments);
  // For Shoal's own tests, so it is not in the help.
  command.add_option("--audit", arguments->audited_jobs)->group("");
  command.callback([arguments, &world] {
    print_from_first_rank(world, [&] {
      const std::vector<std::string>& jobs = arguments->audited_jobs;
      return jobs.empty() ? key_reference(arguments->format(), arguments->subject) : audit(jobs);
    });
  });
}

}  // namespace shoal::cli
