#include <wick/apps/trainer/store/migration.h>

namespace wick::trainer {

ModelCard card_of_first_release() {
  return {.framing = {.size = 0,
                      .channels = 0,
                      .upright = false,
                      .on_background = false,
                      .migration = {.decodes_jpegs_with_stb = true}},
          .predates_fingerprints = true};
}

data::Migration migration_for_own_data(const ModelCard& card) {
  data::Migration migration = card.framing.migration;
  if (!card.predates_fingerprints) return migration;
  migration.ignores_rare_tags = true;
  migration.takes_names_as_written = true;
  migration.guesses_layout = true;
  migration.splits_by_order = true;
  return migration;
}

// Only runs whose migration guesses the layout can have stored "guess".
std::string migrated_layout(const std::string& stored) { return stored == "guess" ? "detect" : stored; }

}  // namespace wick::trainer
