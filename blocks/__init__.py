"""Blocks: components built on the public store, to compose into an agent."""

from crux.blocks.blackboard import Authorship, Blackboard
from crux.blocks.block import Block
from crux.blocks.context import Context, Focus, Item, Section
from crux.blocks.listings import Listing
from crux.blocks.memory.capture import Capture
from crux.blocks.memory.composed import Memory
from crux.blocks.memory.decay import Decay
from crux.blocks.memory.episodes.block import Episodes
from crux.blocks.memory.episodes.records import Conversation, Episode
from crux.blocks.memory.facts.block import Facts
from crux.blocks.memory.facts.records import Draft, Fact, Outcome, Proposal
from crux.blocks.memory.knowledge.block import KnowledgeBase, Passage, Source
from crux.blocks.memory.models import ModelFailed, OpenAIModel
from crux.blocks.memory.procedures import Procedure, Procedures
from crux.blocks.memory.reflections import Reflection, Reflections
from crux.blocks.memory.state import WorkingState
from crux.blocks.tools import Tool, tool

__all__ = [
    "Authorship",
    "Blackboard",
    "Block",
    "Capture",
    "Draft",
    "Context",
    "Conversation",
    "Decay",
    "Episode",
    "Episodes",
    "Fact",
    "Facts",
    "Focus",
    "Item",
    "KnowledgeBase",
    "Listing",
    "Memory",
    "ModelFailed",
    "OpenAIModel",
    "Outcome",
    "Passage",
    "Procedure",
    "Procedures",
    "Proposal",
    "Reflection",
    "Reflections",
    "Section",
    "Source",
    "Tool",
    "WorkingState",
    "tool",
]
