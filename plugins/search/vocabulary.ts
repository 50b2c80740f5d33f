import { stemmer } from 'stemmer';
import { type Rules, rules } from '../../src/plugin/index.js';

type Synonyms = readonly (readonly string[])[];
type Glossary = Readonly<Record<string, readonly string[]>>;

export interface KeywordSearchOptions {
  /** Groups of single words that match each other with a lower weight. It replaces `DEFAULT_SYNONYMS`. */
  readonly synonyms?: Synonyms;
  /** Maps a word or phrase to single words that mean it, in queries and tools. It replaces `DEFAULT_GLOSSARY`. */
  readonly glossary?: Glossary;
}

/** The analyzer validates both as it parses them. */
export const KEYWORD_RULES: Rules<KeywordSearchOptions> = { synonyms: rules.any, glossary: rules.any };

const wordsOf = (text: string): string[] => text.trim().split(/\s+/);
const groupsOf = (text: string): string[][] => text.split(',').map(wordsOf);

/** Function words, which are not indexed. */
export const STOP_WORDS: ReadonlySet<string> = new Set(
  wordsOf(`
    a about again against also am an and any are as at be because been being between both but by can could did do does
    doing during each either else etc even ever every few for from further had has have having he her here hers him his
    how however i if into is it its itself just let may me might mine more most much must my myself no nor not of once
    only onto or other our ours own per same shall she should so some such than that the their theirs them then there
    these they this those through to too until upon us very via was we were what when where whether which while who
    whom whose why will with within without would yet you your yours s t d ll m re ve don`),
);

/** Terms with a low weight in a query: usually filler, but they may separate `turn_on` from `turn_off`. */
export const WEAK_TERMS: ReadonlySet<string> = new Set(
  wordsOf(`
    all on off in out up down over under above below before after
    please help need want like tell give provide show know find get use using make able assist assistance kindly hi
    hello hey thanks thank looking look interested wondering wonder try trying specific specifically particular
    particularly various different good best great really something anything someone way thing possible available
    currently information detail details detailed comprehensive include including based related regarding relevant
    tool tools server plugin mcp new one well`).map(stemmer),
);

/** Groups of near synonyms, mostly verbs that tool authors use interchangeably. */
export const DEFAULT_SYNONYMS: Synonyms = groupsOf(`
    get fetch retrieve read obtain load, create make generate build new add, delete remove erase drop,
    update edit modify change, search find lookup query look, write save store, run execute launch start,
    list enumerate browse, stop kill terminate, calculate compute, buy purchase shop,
    folder directory dir, image picture photo, website site webpage, latest recent newest`);

/** Everyday Chinese words and their English terms, so that a query in one language finds a tool in the other. */
export const DEFAULT_GLOSSARY: Glossary = Object.fromEntries(
  groupsOf(`
    get 获取 取得, read 读取 阅读, write 写入, save 保存, create 创建 新建, generate 生成, add 添加, delete 删除,
    update 更新, edit 编辑 修改, search 搜索 查询 查找 检索, list 列表 列出, send 发送, open 打开, close 关闭,
    run 运行 执行, stop 停止, copy 复制, move 移动, upload 上传, download 下载, convert 转换, translate 翻译,
    calculate 计算, analyze 分析, compare 比较, recommend 推荐, install 安装, deploy 部署, login 登录,

    file 文件, directory 目录 文件夹, document 文档, text 文本, table 表格, chart 图表, image 图片 图像, video 视频,
    audio 音频, screenshot 截图, webpage 网页, website 网站, link 链接, browser 浏览器, database 数据库, data 数据,
    code 代码, command 命令, log 日志, project 项目, task 任务, note 笔记, user 用户, account 账户 账号, email 邮件,
    message 消息, comment 评论, calendar 日历, meeting 会议, time 时间, date 日期, today 今天 今日, latest 最新,
    popular 热门, rank 排名 排行, report 报告, article 文章, paper 论文,

    news 新闻 资讯, weather 天气, map 地图, address 地址, location 位置, route 路线, city 城市, travel 旅行 旅游,
    hotel 酒店, flight 航班, train 火车, ticket 车票 机票 门票, food 食物 美食, recipe 菜谱 食谱, restaurant 餐厅,
    shopping 购物, product 商品 产品, price 价格, order 订单, payment 支付, stock 股票, finance 金融 财经,
    market 市场, company 公司, music 音乐, movie 电影, book 图书 书籍, game 游戏, sport 体育, health 健康,
    technology 科技 技术`).map(([english = '', ...chinese]) => [english, chinese]),
);

export const CHINESE_STOP_WORDS: readonly string[] = wordsOf('的 了 吗 呢 帮我 一下 一个');
