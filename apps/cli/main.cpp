#include <cstring>
#include <iostream>

#include "commands.h"
#include "shoal/engine/stop_signal.h"
#include "shoal/engine/version.h"
#include "shoal/framework/error.h"

namespace shoal::cli {

void add_device_option(CLI::App& command, DeviceChoice& choice) {
  const auto choose = [&choice](const std::string& name) {
    if (name != "auto") {
      choice = name == "cpu" ? DeviceChoice::cpu : DeviceChoice::cuda;
    }
  };
  command
      .add_option_function<std::string>("--device", choose,
                                        "Where to compute; auto takes GPUs if there are any")
      ->check(CLI::IsMember({"auto", "cpu", "cuda"}));
}

void add_set_option(CLI::App& command, std::vector<std::string>& assignments) {
  command.add_option("--set", assignments, "Override a key of the job; may be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

CLI::Option* add_list_option(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
                             const std::string& help) {
  return command.add_option(flag, values, help)->delimiter(',')->allow_extra_args(false);
}

Job read_job(const std::string& file, const std::vector<std::string>& assignments) {
  Options options = Options::from_file(file);
  for (const std::string& assignment : assignments) {
    options.set(assignment);
  }
  return Job(options);
}

void print_result(const World& world, std::string_view line) {
  if (world.all().rank() == 0) {
    fmt::print("{}\n", line);
    ensure(std::fflush(stdout) == 0, "cannot write to standard output: {}", std::strerror(errno));
  }
}

namespace {

constexpr int kFailure = 1;
constexpr int kBadInput = 2;

void run(int argc, char** argv, const World& world) {
  CLI::App app("Shoal trains recommenders with sharded embedding tables, alone or under mpirun.", "shoal");
  app.set_version_flag("--version", fmt::format("shoal {}", version()));
  app.require_subcommand(0, 1);
  add_init(app, world);
  add_train(app, world);
  add_eval(app, world);
  add_export(app, world);
  add_predict(app, world);
  add_inspect(app, world);
  add_plan(app, world);
  add_bench(app, world);
  add_report(app, world);
  add_doctor(app, world);
  add_layers(app, world);
  add_keys(app, world);
  add_plugin_option(app, world);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    if (world.all().rank() == 0) {
      app.exit(request);
    }
    return;
  } catch (const CLI::ParseError& error) {
    refuse("{} (see --help)", error.what());
  }
  require(!app.get_subcommands().empty(),
          "name a command: init, train, eval, export, predict, inspect, plan, bench, report, doctor, layers "
          "or keys (see --help)");
}

int run_and_report(int argc, char** argv) {
  // Starting MPI may take long enough for a signal to come.
  if (argc > 1 && command_name({argv + 1, argv + argc}) == "train") {
    catch_stop_signals();
  }
  const World world;
  try {
    run(argc, argv, world);
    return 0;
  } catch (const Stopped&) {
    return kStoppedOnSignal;
  } catch (const InputError& error) {
    world.report_fatal(error.what(), kBadInput);
    return kBadInput;
  } catch (const std::exception& error) {
    world.report_fatal(error.what(), kFailure);
    return kFailure;
  }
}

}  // namespace
}  // namespace shoal::cli

int main(int argc, char** argv) {
  try {
    return shoal::cli::run_and_report(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "shoal: error: " << error.what() << '\n';
    return shoal::cli::kFailure;
  }
}
