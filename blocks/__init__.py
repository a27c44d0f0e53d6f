"""Blocks: components built on the public store, to compose into an agent."""

from crux.blocks.blackboard import Authorship, Blackboard
from crux.blocks.block import Block
from crux.blocks.cache import CacheEntry, CacheHit, CacheStats, SemanticCache
from crux.blocks.context import Context, Focus, Item, Section
from crux.blocks.flows.flow import Flow
from crux.blocks.flows.records import RunStatus, Signal, Step
from crux.blocks.flows.run import Run
from crux.blocks.listings import Listing
from crux.blocks.memory.capture import Capture
from crux.blocks.memory.composed import Memory
from crux.blocks.memory.decay import Decay
from crux.blocks.memory.episodes.block import Episodes
from crux.blocks.memory.episodes.records import Conversation, Episode
from crux.blocks.memory.facts.block import Facts
from crux.blocks.memory.facts.records import Draft, Fact, Outcome, Proposal
from crux.blocks.memory.knowledge.block import KnowledgeBase, Passage, Source
from crux.blocks.memory.models import OpenAIModel
from crux.blocks.memory.procedures import Procedure, Procedures
from crux.blocks.memory.reflections import Reflection, Reflections
from crux.blocks.memory.state import WorkingState
from crux.blocks.spaces.principal import Principal
from crux.blocks.spaces.records import Note, SpaceInfo
from crux.blocks.spaces.sender import WebhookSender
from crux.blocks.spaces.space import Space
from crux.blocks.spaces.spaces import Spaces
from crux.blocks.streams.chunks import Output, StreamStatus
from crux.blocks.streams.stream import Stream
from crux.blocks.streams.writer import StreamWriter
from crux.blocks.tasks.hold import Hold
from crux.blocks.tasks.plan import Plan, Revision
from crux.blocks.tasks.records import Claim, Review, Task, TaskBoard, TaskCounts
from crux.blocks.tasks.tasks import Tasks
from crux.blocks.tools import Tool, tool
from crux.blocks.workspace import Mount, Workspace

__all__ = [
    "Authorship",
    "Blackboard",
    "Block",
    "CacheEntry",
    "CacheHit",
    "CacheStats",
    "Capture",
    "Claim",
    "Context",
    "Conversation",
    "Decay",
    "Draft",
    "Episode",
    "Episodes",
    "Fact",
    "Facts",
    "Flow",
    "Focus",
    "Hold",
    "Item",
    "KnowledgeBase",
    "Listing",
    "Memory",
    "Mount",
    "Note",
    "OpenAIModel",
    "Outcome",
    "Output",
    "Passage",
    "Plan",
    "Principal",
    "Procedure",
    "Procedures",
    "Proposal",
    "Reflection",
    "Reflections",
    "Review",
    "Revision",
    "Run",
    "RunStatus",
    "Section",
    "SemanticCache",
    "Signal",
    "Source",
    "Space",
    "SpaceInfo",
    "Spaces",
    "Step",
    "Stream",
    "StreamStatus",
    "StreamWriter",
    "Task",
    "TaskBoard",
    "TaskCounts",
    "Tasks",
    "Tool",
    "WebhookSender",
    "WorkingState",
    "Workspace",
    "tool",
]
