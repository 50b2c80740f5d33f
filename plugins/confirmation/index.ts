export { type ConfirmationRule, type ConfirmationRulesOptions, confirmationRules } from './rules.js';
export { TerminalPrompt, type TerminalPromptOptions } from './terminal-prompt.js';
export { type ApprovalAnswer, type PendingApproval, WebApprovals, type WebApprovalsOptions } from './web-approvals.js';
export { type PendingQuestion, WebQuestions, type WebQuestionsOptions } from './web-questions.js';
