#pragma once

#include "shoal/engine/serving/describe_run.h"
#include "shoal/engine/serving/table_export.h"

namespace shoal {

struct ExportRequest {
  std::filesystem::path step_folder;
  std::filesystem::path model;
  std::vector<std::string> assignments;
  GraphChoices graph;
  // Each is VALUE, or TABLE=VALUE.
  std::vector<std::string> precisions;
  std::vector<std::string> keeps;
  KeepBy keep_by = KeepBy::count;
};

// On the calling rank alone. Returns a summary, as JSON.
std::string export_model(const ExportRequest& request);

}  // namespace shoal
