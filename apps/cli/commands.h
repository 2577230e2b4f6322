#pragma once

#include <CLI/CLI.hpp>

#include <span>

#include "shoal/comm/open_device.h"
#include "shoal/engine/job.h"

namespace shoal::cli {

// Each of these adds a subcommand, which runs on every rank once the whole line has been parsed.
void add_init(CLI::App& app, const World& world);
void add_train(CLI::App& app, const World& world);
void add_eval(CLI::App& app, const World& world);
void add_export(CLI::App& app, const World& world);
void add_predict(CLI::App& app, const World& world);
void add_inspect(CLI::App& app, const World& world);
void add_plan(CLI::App& app, const World& world);
void add_bench(CLI::App& app, const World& world);
void add_report(CLI::App& app, const World& world);
void add_doctor(CLI::App& app, const World& world);
void add_layers(CLI::App& app, const World& world);
void add_keys(CLI::App& app, const World& world);

// Gives --plugin to the program and to the commands that it has, and loads the plugins before one runs.
void add_plugin_option(CLI::App& app, const World& world);
// The first word that is not part of a --plugin, or nothing.
std::string_view command_name(std::span<char* const> words);

// Thrown on every rank by a command that has saved and stopped on a signal.
struct Stopped : std::exception {};

void add_device_option(CLI::App& command, DeviceChoice& choice);
void add_set_option(CLI::App& command, std::vector<std::string>& assignments);
// It may be repeated, and takes values with commas between them.
CLI::Option* add_list_option(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
                             const std::string& help);

Job read_job(const std::string& file, const std::vector<std::string>& assignments);

// A line of standard output, from the first rank alone.
void print_result(const World& world, std::string_view line);

}  // namespace shoal::cli
