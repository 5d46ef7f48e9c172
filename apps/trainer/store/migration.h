#pragma once

// What the runs of earlier releases need in order to resume and to be scored as they were.

#include <string>

#include <wick/apps/trainer/support/model_card.h>

namespace wick::trainer {

/// Stands for the card that the first release's checkpoints lack. It says only how their pictures were read.
ModelCard card_of_first_release();

/// How to read the data that a run itself trained and tested on. Other pictures need only its card's framing.
data::Migration migration_for_own_data(const ModelCard& card);

/// Today's name for a --layout that a run has stored.
std::string migrated_layout(const std::string& stored);

}  // namespace wick::trainer
