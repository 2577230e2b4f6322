#include "commands.h"
#include "shoal/engine/plugins.h"

namespace shoal::cli {
namespace {

constexpr std::string_view kFlag = "--plugin";

}  // namespace

void add_plugin_option(CLI::App& app, const World& world) {
  const auto files = std::make_shared<std::vector<std::string>>();
  const auto take = [files](const std::vector<std::string>& named) {
    files->insert(files->end(), named.begin(), named.end());
  };
  std::vector<CLI::App*> takers = app.get_subcommands({});
  takers.push_back(&app);
  for (CLI::App* taker : takers) {
    taker
        ->add_option_function<std::vector<std::string>>(std::string(kFlag), take,
                                                        "Load a library of layer types; may be repeated")
        ->type_name("FILE")
        ->allow_extra_args(false);
  }
  app.parse_complete_callback([files, &world] {
    collectively(world.all(), [&] {
      load_plugins_of_environment();
      for (const std::string& file : *files) {
        load_plugin(file);
      }
    });
  });
}

std::string_view command_name(std::span<char* const> words) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (!word.starts_with(kFlag)) {
      return word;
    }
    i += word == kFlag ? 1 : 0;
  }
  return {};
}

}  // namespace shoal::cli
