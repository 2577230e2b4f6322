#include "shoal/engine/doctor/doctor.h"

#include <fmt/ranges.h>

#include "shoal/comm/cores.h"
#include "shoal/comm/group.h"
#include "shoal/engine/doctor/arithmetic_check.h"
#include "shoal/engine/doctor/delivery_check.h"
#include "shoal/engine/doctor/folder_check.h"
#include "shoal/engine/doctor/launch_check.h"
#include "shoal/engine/doctor/link_check.h"
#include "shoal/engine/doctor/nccl_check.h"
#include "shoal/engine/doctor/placement_check.h"
#include "shoal/engine/doctor/verdict.h"
#include "shoal/framework/error.h"
#include "shoal/framework/wording.h"

namespace shoal {
namespace doctor {
namespace {

using Print = std::function<void(std::string_view)>;

class Examination {
 public:
  Examination(const World& world, const DoctorRequest& request, const Print& print)
      : world_(world), ranks_(world.all()), request_(request), print_(print) {}

  void run() {
    announce("comparing the ranks' programs and libraries");
    // Ranks of different versions need not agree on the steps that follow.
    if (record(check_launch(world_, request_.version))) {
      examine_devices();
      examine_folder();
      examine_mpi();
      examine_nccl();
    }
    conclude();
  }

 private:
  // Every step ends with a collective, so the last one that is named is where a hang is.
  void announce(std::string_view step) const {
    if (ranks_.rank() == 0) {
      fmt::print(stderr, "shoal doctor: {}\n", step);
    }
  }

  void show(std::string_view text) const {
    if (!request_.as_json) {
      print_(text);
    }
  }

  // Whether none has failed.
  bool record(const Findings& findings) {
    for (const Finding& finding : findings) {
      show(to_text(finding));
      findings_.push_back(finding);
    }
    return count_with(findings, Status::failed) == 0;
  }

  void examine_devices() {
    announce("opening the devices");
    GpuCensus gpus;
    collectively(ranks_, [&] { gpus = request_.device == DeviceChoice::cpu ? GpuCensus() : find_gpus(); });
    Findings failure;
    try {
      device_ = open_device(world_, request_.device);
    } catch (const Error& error) {
      // All ranks are here, and the other checks are still worth making.
      failure.push_back(
          {Status::failed, "devices", error.what(),
           "Run nvidia-smi on that host, and check CUDA_VISIBLE_DEVICES and the job's allocation."});
      device_ = make_cpu_device(claimed_threads());
    }
    roster_ = gather_roster(world_, *device_, gpus);
    record(judge_hosts(roster_));
    record(failure.empty() ? judge_devices(roster_) : failure);
    show(to_text(roster_));

    announce("computing on each device");
    device_works_ = record({check_arithmetic(ranks_, *device_)});
  }

  void examine_folder() {
    if (request_.folder) {
      announce(fmt::format("writing to {}", request_.folder->string()));
      record({check_folder(ranks_, *request_.folder)});
    }
  }

  void examine_mpi() {
    if (ranks_.size() > 1) {
      const std::unique_ptr<Device> host_memory = make_cpu_device(1);
      examine_fabric({"mpi", ranks_, *host_memory, ranks_}, "MPI");
    }
  }

  void examine_fabric(const Fabric& fabric, std::string_view library) {
    announce(fmt::format("checking {}'s collectives", library));
    if (!record({check_delivery(fabric)}) || ranks_.size() == 1) {
      return;
    }
    announce(fmt::format("timing {}'s links, in {}", library, counted(count_rounds(ranks_.size()), "round")));
    const std::vector<Link> links = time_links(fabric);
    for (const Reach reach : {Reach::within_hosts, Reach::across_hosts}) {
      const LinkSummary mine = summarize_links(links, roster_, ranks_.rank(), reach);
      record(judge_links(fabric.name, all_gather(ranks_, mine), roster_, reach));
    }
    announce(fmt::format("timing {}'s collectives", library));
    record({time_collectives(fabric)});
  }

  void examine_nccl() {
    if (!device_->is_cuda() || !device_works_ || !record({judge_nccl_version(roster_)})) {
      return;
    }
    std::optional<NcclLog> log;
    collectively(ranks_, [&] { log.emplace(); });
    try {
      announce(fmt::format("starting NCCL, which logs to {} and the like", log->file().string()));
      // Training on one rank does without NCCL, but whether it starts is worth knowing.
#if SHOAL_HAS_CUDA
      const std::unique_ptr<Communicator> nccl = make_nccl_communicator(ranks_, *device_);
      barrier(ranks_);
      examine_fabric({"nccl", *nccl, *device_, ranks_}, "NCCL");
      announce("ending NCCL");
#endif
    } catch (const Error& error) {
      fail("{}; NCCL's log is {} on {}", error.what(), log->file().string(), roster_[ranks_.rank()].host);
    }
    const std::set<NcclConnection> connections = log->connections();
    for (const Reach reach : {Reach::within_hosts, Reach::across_hosts}) {
      const std::string mine = name_transports(connections, roster_, reach);
      record(judge_transports(gather_texts(ranks_, mine), roster_, reach));
    }
  }

  void conclude() const {
    if (request_.as_json) {
      print_(to_json(findings_, roster_));
    }
    std::vector<std::string> failed;
    for (const Finding& finding : findings_) {
      if (finding.status == Status::failed) {
        failed.push_back(finding.check);
      }
    }
    ensure(failed.empty(), "{} failed: {}", counted(count_of(failed), "check"), fmt::join(failed, ", "));
    const Index warnings = count_with(findings_, Status::warning);
    show(warnings == 0 ? "All checks passed."
                       : fmt::format("No check failed; {}.", counted(warnings, "warning")));
  }

  const World& world_;
  Communicator& ranks_;
  const DoctorRequest& request_;
  const Print& print_;

  std::unique_ptr<Device> device_;
  bool device_works_ = false;
  Roster roster_;
  Findings findings_;
};

}  // namespace
}  // namespace doctor

void run_doctor(const World& world, const DoctorRequest& request, const doctor::Print& print) {
  doctor::Examination(world, request, print).run();
}

}  // namespace shoal
