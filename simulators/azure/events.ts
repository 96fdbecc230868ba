import type { Comment, Happening, Issue, Pull } from "../forge/types.ts";
import { identityRef, pullRequest, threadComment, version, workItem } from "./resources.ts";
import type { AzureState } from "./state.ts";

interface AzureEvent {
  eventType: string;
  text: string;
  resource: object;
}

export function eventsOf(state: AzureState, happening: Happening): AzureEvent[] {
  const { topic } = happening;
  return topic.isPull ? ofPull(state, topic, happening) : ofWorkItem(state, topic, happening);
}

/** A comment is a revision too, and so makes two events. */
function ofWorkItem(state: AzureState, issue: Issue, happening: Happening): AzureEvent[] {
  const { actor } = happening;
  const event = (verb: string, resource: object) => {
    const text = `Task #${issue.number} (${issue.title}) ${verb} by ${state.displayName(actor)}`;
    return { eventType: `workitem.${verb}`, text, resource };
  };
  const item = workItem(state, issue, actor);
  const updated = (fields: object) => {
    const { id: workItemId, rev } = item;
    return event("updated", { id: rev, workItemId, rev, revisedBy: identityRef(state, actor), fields, revision: item });
  };
  const joined = (tags: string[]) => tags.join("; ") || undefined;

  switch (happening.type) {
    case "opened":
      return [event("created", item)];
    case "labelled":
      return [updated({ "System.Tags": { oldValue: joined(happening.before), newValue: joined(issue.labels) } })];
    case "commented":
    case "comment-edited": {
      const { comment } = happening;
      const html = state.htmlOf(comment.body);
      const commentVersionRef = { commentId: comment.id, version: version(issue, comment) };
      const commented = { ...workItem(state, issue, actor, { "System.History": html }), commentVersionRef };
      return [updated({ "System.History": { newValue: html } }), event("commented", commented)];
    }
    case "closed":
      return [updated({ "System.State": { oldValue: "To Do", newValue: "Done" } })];
    case "reopened":
      return [updated({ "System.State": { oldValue: "Done", newValue: "To Do" } })];
    default:
      return [updated({ "System.Rev": { oldValue: item.rev - 1, newValue: item.rev } })];
  }
}

function ofPull(state: AzureState, pull: Pull, happening: Happening): AzureEvent[] {
  const resource = pullRequest(state, pull);
  const told = (deed: string) =>
    `${state.displayName(happening.actor)} ${deed} pull request ${pull.number} (${pull.title}) in ${pull.repo.name}`;
  const updated = (deed: string) => ({ eventType: "git.pullrequest.updated", text: told(deed), resource });
  const commented = (comment: Comment) =>
    state
      .threads(pull)
      .filter(({ comments }) => comments.includes(comment))
      .map((thread) => ({
        eventType: "ms.vss-code.git-pullrequest-comment-event",
        text: told("has commented on"),
        resource: { comment: threadComment(state, pull, thread, comment), pullRequest: resource },
      }));

  switch (happening.type) {
    case "opened":
      return [{ eventType: "git.pullrequest.created", text: told("created"), resource }];
    case "pushed":
      return [updated("updated the source branch of")];
    case "commented":
    case "comment-edited":
      return commented(happening.comment);
    case "reviewed":
      return [...happening.review.comments.flatMap(commented), updated("voted on")];
    case "labelled":
      return [];
    default:
      return [updated("updated")];
  }
}
