#include "commands.h"
#include "shoal/engine/doctor/doctor.h"
#include "shoal/engine/version.h"
#include "shoal/framework/error.h"

namespace shoal::cli {

void add_doctor(CLI::App& app, const World& world) {
  const auto request = std::make_shared<DoctorRequest>();
  request->version = version();
  CLI::App& command =
      *app.add_subcommand("doctor", "Check MPI, NCCL and the devices of the ranks, and measure their links");
  add_device_option(command, request->device);
  const auto take_folder = [request](const std::string& folder) {
    require(!folder.empty(), "--folder needs the name of a folder");
    request->folder = folder;
  };
  command
      .add_option_function<std::string>("--folder", take_folder,
                                        "Also check that all ranks can keep a run there")
      ->type_name("DIR");
  command.add_flag("--json", request->as_json, "Print one JSON object");
  command.callback([request, &world] {
    run_doctor(world, *request, [&](std::string_view text) { print_result(world, text); });
  });
}

}  // namespace shoal::cli
